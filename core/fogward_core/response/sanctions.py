"""Sanctions, and the forms in which they leave the node."""

from dataclasses import dataclass
from typing import Any, Literal

from fogward_core.base.kinds import Kind
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action

MAX_STOPS, MAX_KEEPS = 8, 64
EXPIRED = "its time is up"  # the cause of a release that nobody asked for


@dataclass(frozen=True, slots=True)
class Scope:
    """What a sanction on a MAC covers beside that MAC, and what it leaves out."""

    addresses: tuple[str, ...] = ()  # the device's, stopped whichever MAC sends from them
    later_macs: tuple[str, ...] = ()  # that it has taken since
    spared: tuple[str, ...] = ()  # the other hosts and networks behind a shared MAC


@dataclass(frozen=True, slots=True)
class Sanction:
    """A block or a rate limit on one host, for a set time.

    A block with `stops` is narrow: it drops only those connections. A rate limit with `stops` drops
    them too, and slows the rest. Either way the connections in `keeps` pass, as lifelines do.
    """

    host: str  # an address, an outside IPv6 host's /64, or the MAC of a device with no address
    action: Action
    strength: float  # 1 for a block; 0.5 to 0.99 for a rate limit
    at: float  # Unix seconds, by the traffic's clock
    seconds: float  # its whole length
    reason: str
    mac: str | None = None  # if known, the sanction is on this device, whatever its address
    by_operator: bool = False
    scope: Scope = Scope()
    kind: Kind | None = None  # None for an operator's block
    peers: tuple[str, ...] = ()  # the addresses and names concerned
    stops: tuple[TrafficMatch, ...] = ()  # at most MAX_STOPS
    keeps: tuple[TrafficMatch, ...] = ()  # its profile, each with an address; at most MAX_KEEPS
    barred: tuple[TrafficMatch, ...] = ()  # brokers that it attacked, so no lifelines for it

    @property
    def is_whole_block(self) -> bool:
        return self.action is Action.BLOCK and not self.stops

    @property
    def effect(self) -> str:
        """What it stops, in words: "blocked: TCP port 23", "blocked whole" or "rate-limited"."""
        stopped = ", ".join(map(str, self.stops))
        if self.action is Action.BLOCK:
            return f"blocked: {stopped}" if stopped else "blocked whole"
        return f"rate-limited, and blocked: {stopped}" if stopped else "rate-limited"


@dataclass(frozen=True, slots=True)
class SanctionEvent:
    """News that a sanction was imposed or lifted."""

    kind: Literal["sanction", "release"]
    sanction: Sanction
    cause: str | None = None  # of a release

    def as_json(self) -> dict[str, Any]:
        sanction = self.sanction
        return {
            "event": self.kind,
            "host": sanction.host,
            "mac": sanction.mac,
            "action": sanction.action.name.lower(),
            "strength": round(sanction.strength, 3),
            "at": sanction.at,
            "seconds": sanction.seconds,
            "kind": sanction.kind,
            "reason": self.cause or sanction.reason,
            "peers": list(sanction.peers),
            "stops": [each._asdict() for each in sanction.stops],
            "effect": sanction.effect,
        }


@dataclass(frozen=True, slots=True)
class ActiveSanction:
    """A sanction in force."""

    sanction: Sanction
    seconds_left: float
    local: bool
    isolates: bool = False  # it also stops what others begin with the host


@dataclass(frozen=True, slots=True)
class SavedOffender:
    """A host's record in a form that outlasts a restart: durations, never a date."""

    host: str  # as in a sanction, or a MAC
    offences: int
    seconds_left: float  # until its sanction ends; negative once it has
    sanction: Sanction | None
    blocks: int = 0  # of the offences
