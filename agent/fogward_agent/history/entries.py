"""An entry of the history, its rank, and a request for some entries."""

from enum import IntEnum
from typing import Any, NamedTuple

from fogward_core.base.text import escape_unprintable

MAX_REASON_LENGTH = 800

LEVELS = "note", "alert", "sanction"  # the events that are findings, the least first
EVENTS: tuple[str, ...]
EVENTS = *LEVELS, "release", "order", "drift", "new-device", "problem", "recovery"
EVENTS += "lock-suggested", "locked"


class Rank(IntEnum):
    """How much an entry matters. A storm of one rank never costs a higher one its room."""

    OUTSIDE = 0  # an outside host's sanction or release, which anybody can cause
    NOTE = 1
    SITE = 2  # a new device, a drift, a problem or a recovery
    DEVICE = 3  # a local device's alert, sanction or release
    ORDER = 4  # and what it caused


class Entry(NamedTuple):
    """Something that happened, with the fields of HistoryEntry in control.proto and a rank."""

    time: float
    event: str
    rank: int
    reason: str
    mode: str
    host: str | None = None
    mac: str | None = None
    name: str | None = None  # that the device had then
    kind: str | None = None
    peers: tuple[str, ...] = ()
    destination: str | None = None
    action: str | None = None
    effect: str | None = None
    seconds: float | None = None
    by: str | None = None
    order: int | None = None
    id: int | None = None  # given when it is stored


class Selection(NamedTuple):
    """Which entries are wanted. Each field that is set narrows it."""

    limit: int
    mac: str | None = None  # this device's entries,
    address: str | None = None  # and those with no MAC; alone, also those of its latest holder
    events: tuple[str, ...] | None = None
    kind: str | None = None
    since: float | None = None
    until: float | None = None
    before: int | None = None  # an id


def entry_of_event(event: dict[str, Any], is_local: bool, by: str | None = None) -> Entry:
    """Turns an event's whole JSON into an entry, which is dated by its `time`.

    That is the node's clock, so that what a backlog shows is found under "the last hour". A replay
    passes the traffic's date there.
    """
    if by:
        rank = Rank.ORDER
    elif event["event"] == "note":
        rank = Rank.NOTE
    elif event["event"] in ("alert", "sanction", "release"):
        rank = Rank.DEVICE if is_local else Rank.OUTSIDE
    else:
        rank = Rank.SITE
    copied = "host", "mac", "name", "kind", "destination", "action", "effect", "seconds"
    return Entry(
        event["time"],
        event["event"],
        rank,
        escape_unprintable(event["reason"])[:MAX_REASON_LENGTH],
        event["mode"],
        peers=tuple(event.get("peers", ())),
        by=by,
        **{key: event.get(key) for key in copied},
    )
