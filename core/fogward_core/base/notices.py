"""What a node tells its operator without sanctioning anyone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fogward_core.base.kinds import Kind

NameOf = Callable[[str], str | None]  # gives the name of an address or a MAC


@dataclass(frozen=True, slots=True)
class Notice:
    """A note or an alert about one host, or news of a new device, a lock or a drift."""

    event: Literal["note", "alert", "drift", "new-device", "lock-suggested", "locked"]
    host: str | None  # a drift is about many
    at: float  # Unix seconds, by the traffic's clock
    reason: str
    mac: str | None = None
    kind: Kind | None = None  # None unless it is a note or an alert
    peers: tuple[str, ...] = ()  # the addresses and names concerned
    destination: str | None = None  # the one of them that it is about; None if it is about many
    confirmed: bool = False  # of an open finding: an operator has said that it is an attack

    def as_json(self) -> dict[str, Any]:
        return {
            "event": self.event,
            "host": self.host,
            "mac": self.mac,
            "at": self.at,
            "kind": self.kind,
            "reason": self.reason,
            "peers": list(self.peers),
            "destination": self.destination,
        }


def named(event: dict[str, Any], name_of: NameOf) -> dict[str, Any]:
    """An event's JSON with its device's name. The MAC counts, as the address may have passed on."""
    device = event["mac"] or event["host"]
    return event | {"name": name_of(device) if device else None}
