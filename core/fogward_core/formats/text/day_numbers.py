"""Tells a spreadsheet's day numbers from the seconds of a clock that was never set.

A spreadsheet counts days from 1899. A recorder whose clock was never set counts seconds from 1970,
and passes through the same numbers between its 10th and its 16th hour.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.errors import InputError
from fogward_core.formats.text.times import DAY, checked_seconds, parse_seconds

_DAYS_TO_1970 = 25_569
_FIRST_DAY, _LAST_DAY = 36_526, 55_153  # the years 2000 to 2050
_MIN_UNIX_TIME = 1e6
_MAX_STRAYS = 3  # damaged cells at each end of the range
_MAX_SPAN_OF_DAYS, _MIN_SPAN_OF_SECONDS = 31, 366
_MIN_GAP_OF_SECONDS = 0.005  # the mean; as days, that would be only one flow in seven minutes
_DECIMALS_OF_SECONDS = 3, 6, 9
_MIN_DECIMALS_OF_DAYS = 5  # which tell the second, and are what Excel saves
_QUARTER_HOURS = 96


def numbers_in(cells: Iterable[str]) -> Floats:
    """The cells of a column of times that are bare numbers, apart from zeros."""
    numbers = []
    for cell in [cell for cell in cells if ":" not in cell]:
        with suppress(InputError):
            numbers.append(parse_seconds(cell.strip(), ".,"))
    return np.array([number for number in numbers if number], float)


def may_be_days(numbers: Floats) -> bool:
    if np.count_nonzero(numbers < _MIN_UNIX_TIME) * 2 <= len(numbers):
        return False
    first, last = _without_strays(numbers)[[0, -1]]
    return bool(_FIRST_DAY <= first <= last < min(_LAST_DAY, first + _MIN_SPAN_OF_SECONDS))


def are_days(numbers: Floats) -> bool | None:
    """Whether all the times of a file are day numbers, or None if that cannot be told."""
    if not may_be_days(numbers):
        return False
    numbers = _without_strays(numbers)
    span = numbers[-1] - numbers[0]
    decimals = next((count for count in range(10) if _are_whole(numbers, 10**count)), 10)
    if decimals < _DECIMALS_OF_SECONDS[0]:
        return None
    is_of_spreadsheet = decimals >= _MIN_DECIMALS_OF_DAYS and decimals not in _DECIMALS_OF_SECONDS
    if is_of_spreadsheet or _are_whole(numbers, _QUARTER_HOURS):
        return True if span <= _MAX_SPAN_OF_DAYS else None
    is_sparse = span >= _MIN_GAP_OF_SECONDS * len(numbers)
    # As days, these are times to the whole second, which chance seldom brings about.
    fits_days = decimals > _MIN_DECIMALS_OF_DAYS and _are_whole(numbers, DAY, 0.5 / 10**decimals)
    if span < 1:  # as seconds, the whole recording would be over at once
        return True if fits_days or not is_sparse else None
    return False if is_sparse and decimals in _DECIMALS_OF_SECONDS and not fits_days else None


def are_compact_dates(numbers: Floats) -> bool:
    """Whether all are dates such as 20250615. As seconds, they would look like one burst."""
    years, months, days = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_date = np.isin(years, range(2000, 2051)) & np.isin(months, range(1, 13))
    return bool((is_date & np.isin(days, range(1, 32))).all())


def time_of_day_number(read: Callable[[str], float], text: str) -> float:
    """Unix seconds. `read` is for the cells that a spreadsheet has left as they were."""
    if ":" in text:
        return read(text)
    # No day number has as few as three digits before its decimals, so 46,023 is a whole one.
    number = parse_seconds(text, " ")
    if number >= _MIN_UNIX_TIME:
        return read(text)
    if not _FIRST_DAY <= number < _LAST_DAY:
        raise InputError("not a spreadsheet's day number, as the file's other times are")
    return checked_seconds(round((number - _DAYS_TO_1970) * DAY, 6))


def _without_strays(numbers: Floats) -> Floats:
    """The small numbers, in order."""
    ordered = np.sort(numbers[numbers < _MIN_UNIX_TIME])
    strays = min(len(ordered) // 20, _MAX_STRAYS)
    return ordered[strays : len(ordered) - strays]


def _are_whole(numbers: Floats, parts: int, rounding: float = 0) -> bool:
    """Whether each is a multiple of 1 / `parts`, but for `rounding` and a float's last digits."""
    return bool(np.abs(numbers - (numbers * parts).round() / parts).max() < rounding + 3e-11)
