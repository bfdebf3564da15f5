"""What a cell cannot tell by itself, and is decided for its whole file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain

from fogward_core.errors import InputError
from fogward_core.formats.text.numbers import WholeNumber, decimal_mark_of, group_mark_of
from fogward_core.formats.text.times import (
    DATE_ORDERS,
    DAY,
    ORDERED_DATE,
    checked_seconds,
    days_by_order,
    hour_of_day,
    parse_seconds,
    parse_time,
)

CellReader = Callable[[str], object]
LookAhead = Callable[[], Iterable[list[str]]]  # gives the rest of a file, in runs of lines

# A spreadsheet counts days from 1899. A recorder whose clock was never set counts seconds from
# 1970, and passes through the same numbers between its 10th and its 16th hour.
_DAYS_TO_1970 = 25_569
_FIRST_DAY, _LAST_DAY = 36_526, 55_153  # the years 2000 to 2050
_MAX_SPAN_OF_DAYS = 31  # as seconds, all the first rows would lie within half a minute
_MIN_SPAN_OF_SECONDS = 366
_MIN_UNIX_TIME = 1e6
_TIME_OF_DAY = re.compile(r"[.,]\d{3}\d*$")  # two decimals of a day are a quarter of an hour
_MAX_DAYS_KEPT = 1000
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
        self._days_by_hour: dict[int, set[str]] = {0: set(), 23: set()}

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
        return partial(_time_of_day_number, read) if self.counts_days else read

    def decide_unit(self, cells: Sequence[str]) -> None:
        """Looks at a table's column of times, to tell days since 1899 from seconds since 1970."""
        if self.counts_days is not None:
            return
        numbers = {}
        for text in {cell.strip() for cell in cells if ":" not in cell}:
            with suppress(InputError):
                numbers[text] = parse_seconds(text, ".,")
        if not numbers:
            return
        ordered, strays = sorted(numbers.values()), len(numbers) // 20
        first, last = ordered[strays], ordered[-1 - strays]
        may_be_days = _FIRST_DAY <= first <= last < min(_LAST_DAY, first + _MIN_SPAN_OF_SECONDS)
        is_clear = last - first <= _MAX_SPAN_OF_DAYS and any(map(_TIME_OF_DAY.search, numbers))
        if may_be_days and not is_clear and self._look_ahead:
            raise AmbiguousFileError(
                f"times such as {min(numbers, key=lambda text: abs(numbers[text] - first))[:40]} "
                f"may be a spreadsheet's day numbers, or seconds since 1970; {_ADVICE}"
            )
        self.counts_days = may_be_days and is_clear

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
        dates = list(filter(None, map(ORDERED_DATE.match, texts)))
        self._learn_order(dates)
        # A few such dates among other times are damage, and no reason to refuse the file.
        if not self._look_ahead or len(dates) * 2 <= len(texts):
            return
        if not (doubtful := next((each for each in dates if self._readings(each)[1:]), None)):
            return
        look_ahead, self._look_ahead = self._look_ahead, None
        for lines in look_ahead():
            self._learn_order(chain.from_iterable(map(ORDERED_DATE.finditer, lines)))
            if len(self._orders) == 1:
                return
        self._orders = list(self._orders_that_pass_midnight()) or self._orders
        self._orders = list(self._orders_of_one_year()) or self._orders
        if (days := self._readings(doubtful))[1:]:
            raise AmbiguousFileError(
                f"the date {doubtful['day']} is ambiguous ({' or '.join(days)}), and no other "
                f"date in the file shows the order of day and month; {_ADVICE}"
            )

    def _learn_order(self, dates: Iterable[re.Match[str]]) -> None:
        for day, hour, half in dict.fromkeys(each.group("day", "hour", "half") for each in dates):
            fitting = [order for order in self._orders if order in days_by_order(day)]
            self._orders = fitting or self._orders
            for days in (self._days, self._days_by_hour.get(hour_of_day(hour, half))):
                if days is not None and len(days) < _MAX_DAYS_KEPT:
                    days.add(day)

    def _readings(self, date: re.Match[str]) -> list[str]:
        days = days_by_order(date["day"])
        return sorted({str(days[order]) for order in self._orders if order in days})

    def _orders_that_pass_midnight(self) -> Iterator[str]:
        """Those in which the last hour of one day is followed by the first of the next."""
        for order in self._orders:
            late, early = (
                {
                    day
                    for text in self._days_by_hour[hour]
                    if (day := days_by_order(text).get(order))
                }
                for hour in (23, 0)
            )
            if any(day + timedelta(days=1) in early for day in late):
                yield order

    def _orders_of_one_year(self) -> Iterator[str]:
        """No log has 13/02/26 and 14/02/26 because it skipped from 2013 to 2014."""
        for order in self._orders:
            days = (days_by_order(text).get(order) for text in self._days)
            if len({day.year for day in days if day}) == 1:
                yield order


def _time_of_day_number(read: Callable[[str], float], text: str) -> float:
    if ":" in text:
        return read(text)
    # No day number has as few as three digits before its decimals, so 46,023 is a whole one.
    number = parse_seconds(text, " ")
    if number >= _MIN_UNIX_TIME:
        return read(text)
    if not _FIRST_DAY <= number < _LAST_DAY:
        raise InputError("not a spreadsheet's day number, as the file's other times are")
    return checked_seconds(round((number - _DAYS_TO_1970) * DAY, 6))
