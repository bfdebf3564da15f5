"""How people and programs spell a moment. One without a zone is taken as UTC."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.flows import MAX_TIME
from fogward_core.errors import InputError
from fogward_core.formats.text.numbers import check_not_rounded, plain_decimal

DAY = 86_400
DATE_ORDERS = {
    "day first": ("%d %m %Y", "%d %m %y"),
    "month first": ("%m %d %Y", "%m %d %y"),
    "year first": ("%y %m %d",),
}
# A date in one of those orders, with a time of day after it.
ORDERED_DATE = re.compile(
    r"(?<![\w/.-])(?P<day>\d\d?([-/.])\d\d?\2(?:\d\d){1,2})[-\s,T]\D{0,6}\d\d?[:.h]\d\d"
)

_MAX_LENGTH = 64
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>.+?)[-T\s,]+(at )?(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?)\s*"
    r"((?P<half>[AP])\.?\s?M\.?)?\s*(Z|UTC|GMT)?\s?(?P<zone>[+-][\d:]{2,5})?",
    re.IGNORECASE,
)
# The ways of other languages and programs, each with the usual one.
_RESPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in (
        (r"^(\S+[-/.]\d+ \d\d?)\.(\d\d)\.(\d\d)\b", r"\1:\2:\3"),
        (r"^(\S+[-/.]\d+ \d\d?)[.h](\d\d)$", r"\1:\2"),
        (r"(?:上午|午前|오전) ?([\d:.]+)|([\d:.]+) \u03c0\.?\u03bc\.?", r" \1\2 AM"),
        (r"(?:下午|午後|오후) ?([\d:.]+)|([\d:.]+) \u03bc\.?\u03bc\.?", r" \1\2 PM"),
        (r"^(\w{3} \w{3} +\d\d?) (\d\d:.+) (\d{4})$", r"\1 \3 \2"),  # as `date` prints it
        (r"(UTC|GMT)([+-])(\d)\b", r"\g<2>0\3"),
        (r"(:\d\d.*[+-]\d\d:?\d\d)( [A-Z]{3,5}|\[[\w/]+\])$", r"\1"),  # the zone's name too
    )
]
_PLAIN_DAYS = (
    *("%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    *("%A %B %d %Y", "%A %d %B %Y", "%a %b %d %Y", "%a %d %b %Y"),
)
_UNITS_OF_DATES = re.compile(r"[年月日년월일]| \u0433\.")  # as in 2026年2月28日
_BEGINS_WITH_DAY = re.compile(r"\d+([-/.])\d\d?\1\d+\b")
_ISO = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?)(Z|[+-]\d\d:?\d\d|)", re.ASCII)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CLOCK = re.compile(r"(?:(\d{1,5})(?:d| days?,?) +)?(\d{1,6}):(\d\d):(\d\d(?:[.,]\d+)?)")
_NO_TIME = "neither Unix seconds nor a date and time such as 2024-12-31T23:59:59Z"


def parse_seconds(text: str, decimal_marks: str = "") -> float:
    """A length of time. `decimal_marks` are those that the file is known to use."""
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        days, hours, minutes, seconds = (float(n.replace(",", ".")) for n in clock.groups("0"))
        return checked_seconds(days * DAY + hours * 3600 + minutes * 60 + seconds)
    plain = plain_decimal(text, decimal_marks)
    try:
        seconds = float(plain)
    except ValueError:
        raise InputError("not a number of seconds") from None
    return checked_seconds(seconds)


def parse_time(text: str, decimal_marks: str = "", orders: Collection[str] = DATE_ORDERS) -> float:
    """Unix seconds. `orders` are those of DATE_ORDERS that the file may be in."""
    if ":" not in text and not _BEGINS_WITH_DAY.match(text):
        seconds = parse_seconds(text, decimal_marks)
        check_not_rounded(text)
        return seconds
    try:
        moment = datetime.fromisoformat(text.replace("/", "-") if ":" in text else "")
    except ValueError:
        moment = _respelled(text, orders)
    return checked_seconds((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def time_column(cells: Sequence[Any]) -> Array | None:
    """All at once, if every cell is in range, and all are plain numbers or ISO 8601 of one form."""
    try:
        text = "\n".join(cells)
    except TypeError:  # numbers of JSON
        return seconds_column(cells)
    if ":" in text:
        return _iso_column(text.replace("/", "-") + "\n", len(cells))
    return None if "e" in text or "E" in text else seconds_column(cells)


def seconds_column(cells: Sequence[Any]) -> Array | None:
    """All at once, if every cell is a plain number in range."""
    try:
        seconds = np.fromiter(map(float, cells), float, len(cells))
    except (ValueError, TypeError, OverflowError):
        return None
    return None if bool in set(map(type, cells)) else _if_in_range(seconds)


def checked_seconds(seconds: float) -> float:
    if not 0 <= seconds <= MAX_TIME:
        raise InputError(f"not between 0 and {MAX_TIME:.0e} seconds")
    return seconds


@lru_cache(maxsize=256)
def days_by_order(text: str) -> dict[str, date]:
    """The day that `text` is in each order that fits. With dots, the month is never first."""
    return {
        order: day
        for order, forms in DATE_ORDERS.items()
        if (order != "month first" or "." not in text) and (day := _day_in(text, forms))
    }


def _if_in_range(seconds: Array) -> Array | None:
    return seconds if ((seconds >= 0) & (seconds <= MAX_TIME)).all() else None


def _iso_column(lines: str, count: int) -> Array | None:
    if not (first := _ISO.fullmatch(lines, 0, lines.find("\n"))):
        return None
    raw, width = lines.encode(errors="replace"), first.end() + 1
    shapes = raw.translate(_DIGITS_AS_ZERO)
    if shapes != shapes[:width] * count:
        return None
    table = np.frombuffer(raw, [("clock", f"S{first.end(1)}"), ("zone", f"S{len(first[2]) + 1}")])
    if (table["zone"] != table["zone"][0]).any():
        return None
    try:
        local = table["clock"].astype("datetime64[us]")
        offset = datetime.fromisoformat(first[0]).utcoffset()
    except ValueError:
        return None
    return _if_in_range((local - np.timedelta64(offset or 0, "us")).view(np.int64) / 1e6)


def _respelled(text: str, orders: Collection[str]) -> datetime:
    if len(text) > _MAX_LENGTH:
        raise InputError(_NO_TIME)
    if not (parts := text.isascii() and _DAY_AND_CLOCK.fullmatch(text)):
        for pattern, usual in _RESPELLINGS:
            text = pattern.sub(usual, text)
        if not (parts := _DAY_AND_CLOCK.fullmatch(text)):
            raise InputError(_NO_TIME)
    day, hour = _day(parts["day"], orders), _hour_of_day(parts["hour"], parts["half"])
    try:
        return datetime.fromisoformat(f"{day}T{hour:02}{parts['rest']}{parts['zone'] or ''}")
    except ValueError:
        raise InputError(_NO_TIME) from None


def _hour_of_day(hour: str, half: str | None) -> int:
    if half and int(hour) <= 12:
        return int(hour) % 12 + (12 if half[0] in "Pp" else 0)
    return int(hour)


def _day(text: str, orders: Collection[str]) -> date:
    if not (readings := days_by_order(text)):
        if day := _day_in(text, _PLAIN_DAYS):
            return day
        raise InputError(_NO_TIME)
    days = {day for order, day in readings.items() if order in orders}
    if not days:
        raise InputError(f"not {' or '.join(orders)}, as the file's other dates are")
    if len(days) > 1:
        either = " or ".join(map(str, sorted(days)))
        raise InputError(f"an ambiguous date ({either}); save dates as YYYY-MM-DD")
    return days.pop()


@lru_cache(maxsize=256)
def _day_in(text: str, forms: tuple[str, ...]) -> date | None:
    words = " ".join(re.findall(r"\w+", _UNITS_OF_DATES.sub(" ", text)))
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None
