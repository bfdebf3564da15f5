"""What is worth telling the operator, in the form in which it waits to be sent."""

from enum import IntEnum
from typing import Annotated, Self

from msgspec import Meta, Struct

from fogward_agent.notify.events import EventJson
from fogward_agent.notify.expect_command import destinations_to_excuse
from fogward_core.base.text import escape_unprintable

MAX_TEXT, MAX_SECONDS = 300, 2**36


def storable(text: str) -> str:
    """Outside text cut short, and with no lone surrogate."""
    return escape_unprintable(text[:MAX_TEXT])[:MAX_TEXT]


UnixTime = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]


class Priority(IntEnum):
    """How much a piece of news matters. The higher comes first, and never waits for the lower."""

    LOCK_SUGGESTED = -2
    LOCKED = -1  # by the setting lock_settled
    OUTSIDE_HOST = 0  # a sanction on one
    NEW_DEVICE = 1
    ALERT = 2
    SANCTION = 3
    AGENT = 4  # it cannot guard, or can again


class News(Struct, kw_only=True):
    """One thing to tell, about a host or about the agent. Its texts may come from outside."""

    priority: Priority
    time: UnixTime
    subject: str  # a device's MAC, or else a host's address, or the part of the agent
    reason: str
    host: str | None = None
    name: str | None = None
    kind: str | None = None  # of the finding; for the agent, `outage`, `recovery` or `restart`
    destinations: tuple[str | None, ...] = ()  # of the exceptions that would excuse it
    effect: str | None = None
    seconds: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] = 0.0
    enforced: bool = False
    repeats: int = 0  # sanctions of this kind that were not told since the last that was

    def __post_init__(self) -> None:
        self.subject, self.reason = storable(self.subject), storable(self.reason)
        self.name = self.name and storable(self.name)
        self.destinations = tuple(each and storable(each) for each in self.destinations)

    @classmethod
    def of_event(cls, event: EventJson, priority: Priority, repeats: int = 0) -> Self:
        return cls(
            priority=priority,
            time=event["time"],
            subject=event["mac"] or event["host"],
            reason=event["reason"],
            host=event["host"],
            name=event.get("name"),
            kind=event["kind"],
            destinations=tuple(destinations_to_excuse(event)),
            effect=event.get("effect"),
            seconds=min(event.get("seconds", 0), MAX_SECONDS),
            enforced=event["mode"] == "enforce",
            repeats=repeats,
        )

    @property
    def key(self) -> str:
        """Equal for two pieces of news if the later makes the earlier needless."""
        if self.priority is Priority.AGENT:
            return self.subject
        if self.priority < Priority.OUTSIDE_HOST:
            return f"{self.subject} lock"
        about = self.destinations if self.priority is Priority.ALERT else ""
        return f"{self.subject} {self.kind} {about}"
