"""Parses the values that operator commands take: hosts, lengths of time and moments."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated

import typer

from fogward_core.errors import InputError

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])"


def parse_duration(text: str) -> float:
    """Returns the seconds in a length of time.

    >>> parse_duration("1h30m")
    5400.0
    """
    if not re.fullmatch(f"({_PART}){{1,4}}", text):
        raise InputError(f"{text[:40]!r} is not a length such as 90s, 15m, 1h30m or 7d")
    return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_PART, text))


def parse_moment(text: str) -> dict[str, float]:
    """Returns the fields of a `Moment` for an age, a date or Unix seconds.

    A date without a zone is in this host's zone, like the agent's log. A time of day is its latest
    occurrence, and `today` and `yesterday` begin at midnight.
    """
    if re.fullmatch(f"({_PART})+", text):
        return {"seconds_ago": parse_duration(text)}
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", text):
        return {"date": float(text)}
    if text in _DAYS_AGO:
        day = date.today() - timedelta(_DAYS_AGO[text])
        return {"date": datetime.combine(day, time()).timestamp()}
    try:
        if re.fullmatch(r"[0-9]{1,2}(:[0-9]{2}){1,2}", text):
            hour, minute, second, *_ = *map(int, text.split(":")), 0
            moment = datetime.combine(date.today(), time(hour, minute, second))
            return {"date": (moment - timedelta(moment > datetime.now())).timestamp()}
        return {"date": datetime.fromisoformat(text).timestamp()}
    except ValueError:
        raise InputError(
            f"{text[:40]!r} is not an age such as 10m, a date such as 2025-03-01T14:30, "
            "a time such as 14:30, today, yesterday, or Unix seconds"
        ) from None


def require_utf8(text: str | None) -> str | None:
    """Refuses an argument with bytes that are no text, which no message can carry."""
    try:
        (text or "").encode()
    except UnicodeEncodeError:
        raise typer.BadParameter("it is not valid UTF-8") from None
    return text


HOST_HELP = "An address, a MAC or a device's name."

Host = Annotated[str, typer.Argument(metavar="HOST", callback=require_utf8, help=HOST_HELP)]
