"""What a cell cannot tell by itself, and is decided for its whole file."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import chain

import numpy as np

from fogward_core.errors import InputError
from fogward_core.formats.text.day_numbers import (
    are_compact_dates,
    are_days,
    may_be_days,
    numbers_in,
    time_of_day_number,
)
from fogward_core.formats.text.numbers import WholeNumber, decimal_mark_of, group_mark_of
from fogward_core.formats.text.times import (
    DATE_ORDERS,
    ORDERED_DATE,
    days_by_order,
    parse_seconds,
    parse_time,
)

CellReader = Callable[[str], object]
Runs = Iterable[list[str]]
LookAhead = Callable[[], Runs]  # gives the rest of a file, in runs of lines

_MAX_DAYS_KEPT = 1000
_MAX_TIMES_KEPT = 500_000
_ADVICE = "save the times as YYYY-MM-DD hh:mm:ss"


class AmbiguousFileError(InputError):
    """Nothing in a file decides how its times are to be read, so none of it can be."""


class FileConventions:
    """One file's order of day and month, its marks in numbers, and the unit of its times.

    A spreadsheet saves all cells by the same rules, so one cell that can be read in only one way
    decides for the others. Without `look_ahead`, as for a log that is still being written, a cell
    that nothing has decided yet is damage, and the file is never refused.
    """

    def __init__(self, look_ahead: LookAhead | None = None) -> None:
        self.prefers_decimal_comma = False
        self.counts_days: bool | None = None  # None until a column of times has held numbers
        self._look_ahead = look_ahead
        self._orders = list(DATE_ORDERS)
        self._decimal_marks: set[str] = set()
        self._group_marks: set[str] = set()
        self._days: set[str] = set()

    @property
    def is_plain(self) -> bool:
        """Whether a plain number such as 1.500 means what it does to a program."""
        return not self.counts_days and "," not in self._decimal_marks

    def reader(self, parse: CellReader, texts: Sequence[str]) -> CellReader:
        """`parse` as this file needs it, given the distinct texts of the column at hand."""
        if isinstance(parse, WholeNumber):
            self._group_marks.update(group_mark_of(text) for text in texts if not text.isdigit())
            return partial(parse, group_marks=self._known_group_marks())
        if parse is not parse_seconds and parse is not parse_time:
            return parse
        self._decimal_marks.update(filter(None, map(decimal_mark_of, texts)))
        marks = "".join(self._decimal_marks) or ("," if self.prefers_decimal_comma else "")
        if parse is parse_seconds:
            return partial(parse_seconds, decimal_marks=marks)
        self._decide_order(texts)
        read = partial(parse_time, decimal_marks=marks, orders=self._orders)
        return partial(time_of_day_number, read) if self.counts_days else read

    def decide_unit(self, cells: Sequence[str], cut: Callable[[Runs], Runs]) -> None:
        """Tells days since 1899 from seconds since 1970, by a table's column of times.

        `cut` gives that column's cells in later lines.
        """
        if self.counts_days is not None or not len(numbers := numbers_in(cells)):
            return
        if sum(":" in cell for cell in cells) > len(numbers):  # a few among dates refuse no file
            self.counts_days = may_be_days(numbers)
            return
        look_ahead = self._look_ahead
        if look_ahead and are_compact_dates(numbers):
            raise AmbiguousFileError(
                f"times such as {numbers[0]:.0f} may be dates without a time of day, or seconds "
                f"since 1970; {_ADVICE}"
            )
        if look_ahead and may_be_days(numbers):
            self._look_ahead = None
            for later in cut(look_ahead()):
                numbers = np.concatenate([numbers, numbers_in(later)])
                if len(numbers) > _MAX_TIMES_KEPT or not may_be_days(numbers):
                    break
        if (counts_days := are_days(numbers)) is None and look_ahead:
            raise AmbiguousFileError(
                f"times such as {np.sort(numbers)[len(numbers) // 2]:.15g} may be a spreadsheet's "
                f"day numbers, or seconds since 1970; {_ADVICE}"
            )
        self.counts_days = bool(counts_days)

    def _known_group_marks(self) -> str:
        has_decimal_comma = "," in self._decimal_marks
        if has_decimal_comma or self.prefers_decimal_comma:
            usual = "." if has_decimal_comma and "." not in self._decimal_marks else ""
        else:
            usual = ","
        return usual + "".join(self._group_marks)

    def _decide_order(self, texts: Sequence[str]) -> None:
        if len(self._orders) == 1:
            return
        days = [found["day"] for found in map(ORDERED_DATE.match, texts) if found]
        self._learn_order(days)
        # A few such dates among other times are damage, and no reason to refuse the file.
        if not self._look_ahead or len(days) * 2 <= len(texts):
            return
        if not (doubtful := next((day for day in days if self._readings(day)[1:]), None)):
            return
        look_ahead, self._look_ahead = self._look_ahead, None
        for lines in look_ahead():
            dates = chain.from_iterable(map(ORDERED_DATE.finditer, lines))
            self._learn_order(found["day"] for found in dates)
            if len(self._orders) == 1:
                return
        closeness = {order: _closeness(self._days_in(order)) for order in self._orders}
        best = max(closeness.values())
        self._orders = [order for order in self._orders if closeness[order] == best]
        if (readings := self._readings(doubtful))[1:]:
            raise AmbiguousFileError(
                f"the date {doubtful} is ambiguous ({' or '.join(readings)}), and no other date "
                f"in the file shows the order of day, month and year; {_ADVICE}"
            )

    def _learn_order(self, days: Iterable[str]) -> None:
        for day in dict.fromkeys(days):
            fitting = [order for order in self._orders if order in days_by_order(day)]
            self._orders = fitting or self._orders
            if len(self._days) < _MAX_DAYS_KEPT:
                self._days.add(day)

    def _readings(self, text: str) -> list[str]:
        days = days_by_order(text)
        return sorted({str(days[order]) for order in self._orders if order in days})

    def _days_in(self, order: str) -> set[date]:
        return {day for text in self._days if (day := days_by_order(text).get(order))}


def _closeness(days: set[date]) -> tuple[int, bool]:
    """How many days follow another, and whether all lie in one year.

    A log runs from day to day. It does not skip from the 2nd of January to the 2nd of February,
    nor from 2013 to 2014 between 13/02/26 and 14/02/26.
    """
    following = sum(day - timedelta(days=1) in days for day in days)
    return following, len({day.year for day in days}) == 1
