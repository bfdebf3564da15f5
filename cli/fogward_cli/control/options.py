"""The options of commands that talk to an agent."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_core.errors import InputError

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])"


def parse_duration(text: str) -> float:
    if not re.fullmatch(f"({_PART}){{1,4}}", text):
        raise InputError(f"{text[:40]!r} is not a length such as 90s, 15m, 1h30m or 7d")
    return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_PART, text))


def parse_moment(text: str) -> dict[str, float]:
    """The fields of a Moment. A date without a zone is in this host's, like the agent's log."""
    if re.fullmatch(f"({_PART})+", text):
        return {"seconds_ago": parse_duration(text)}
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", text):
        return {"date": float(text)}
    try:
        return {"date": datetime.fromisoformat(text).timestamp()}
    except ValueError:
        raise InputError(
            f"{text[:40]!r} is not an age such as 10m, a date such as 2025-03-01T14:30, "
            "or Unix seconds"
        ) from None


def require_utf8(text: str | None) -> str | None:
    """An argument can hold bytes that are no text, and that no message can carry."""
    try:
        (text or "").encode()
    except UnicodeEncodeError:
        raise typer.BadParameter("it is not valid UTF-8") from None
    return text


def _which(*flag: str, **options: Any) -> Any:
    return typer.Option(*flag, rich_help_panel="Which agent", **options)


StateDir = Annotated[Path | None, _which(metavar="DIR", help="The local agent's state folder.")]
Config = Annotated[Path | None, _which(metavar="FILE", help="The local agent's settings.")]
Node = Annotated[str | None, _which(metavar="NAME@HOST:PORT", help="A node elsewhere.")]
Fleet = Annotated[bool, _which("--fleet", help="That node and all its peers.")]
Peers = Annotated[str | None, _which(metavar="PEER,...", help="The nodes that --fleet means.")]
Keys = Annotated[Path | None, _which(metavar="DIR", help="An operator's keys, for other nodes.")]
SigningKeys = Annotated[
    Path | None, _which(metavar="DIR", help="An operator's keys, for other nodes and for sharing.")
]
