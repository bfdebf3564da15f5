"""How people and programs spell a moment. One without a zone is taken as UTC."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.flows import MAX_TIME
from fogward_core.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_LENGTH = 64
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>.+?)[T\s,]+(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?)\s*(?P<half>[AP]M)?"
    r"\s*(Z|UTC|GMT)?(?P<zone>[+-][\d:]{2,5})?",
    re.IGNORECASE,
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_OTHER_ORDERS = ("%Y %m %d", "%y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_ALONE = re.compile(r"\d+([-/.])\d+\1\d+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_NO_TIME = "neither Unix seconds nor a date and time such as 2024-12-31T23:59:59Z"


def parse_seconds(text: str) -> float:
    if "," in text and _THOUSANDS.fullmatch(text):
        raise InputError("ambiguous: the comma may mark decimals or thousands")
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        raise InputError("not a number of seconds") from None
    return checked_seconds(seconds)


def parse_time(text: str) -> float:
    """Unix seconds."""
    if _DAY_ALONE.fullmatch(text):
        raise InputError(_NO_TIME)
    if ":" not in text:
        return parse_seconds(text)
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        moment = _respelled(text)
    return checked_seconds((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def time_column(cells: Sequence[str]) -> Array | None:
    """All at once, if every cell is in range, and all are numbers or in ISO 8601 with a zone."""
    if cells and ":" not in cells[0]:
        return seconds_column(cells)
    return seconds_column((m - _EPOCH).total_seconds() for m in map(datetime.fromisoformat, cells))


def seconds_column(cells: Iterable[str | float]) -> Array | None:
    """All at once, if every cell is a plain number in range."""
    try:
        seconds = np.fromiter(map(float, cells), float)
    except (ValueError, TypeError):  # another spelling, or no zone
        return None
    return seconds if ((seconds >= 0) & (seconds <= MAX_TIME)).all() else None


def checked_seconds(seconds: float) -> float:
    if not 0 <= seconds <= MAX_TIME:
        raise InputError(f"not between 0 and {MAX_TIME:.0e} seconds")
    return seconds


def _respelled(text: str) -> datetime:
    if len(text) > _MAX_LENGTH or not (parts := _DAY_AND_CLOCK.fullmatch(text)):
        raise InputError(_NO_TIME)
    day, hour = _day(parts["day"]), int(parts["hour"])
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    try:
        return datetime.fromisoformat(f"{day}T{hour:02}{parts['rest']}{parts['zone'] or ''}")
    except ValueError:
        raise InputError(_NO_TIME) from None


@lru_cache(maxsize=256)
def _day(text: str) -> date:
    """The one day that `text` can mean. Nobody who writes dots puts the month first."""
    words = " ".join(re.findall(r"\w+", text))
    days = set()
    for order in (*_DAY_FIRST, *_OTHER_ORDERS, *(() if "." in text else _MONTH_FIRST)):
        with suppress(ValueError):
            days.add(datetime.strptime(words, order).date())
    if len(days) > 1:
        readings = " or ".join(map(str, sorted(days)))
        raise InputError(f"an ambiguous date ({readings}); save dates as YYYY-MM-DD")
    if not days:
        raise InputError(_NO_TIME)
    return days.pop()
