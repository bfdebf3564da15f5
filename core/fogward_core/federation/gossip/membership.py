"""The other nodes that this one knows of: where to call them, and whether they live.

Peers pass on only signs of life, so nobody's word can make a node dead. What they say of an
address is tried after the one at which the node last answered, and never replaces it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

MAX_MEMBERS = 512
SUSPECT_ROUNDS = 12  # of silence; a sign of life crosses the largest fleet in about 8
DEAD_ROUNDS = 24
FORGET_SECONDS = 7 * 86_400.0

Rumour = tuple[str, str, float]  # a name, an address, and the seconds since its last sign of life


class Liveness(StrEnum):
    """Whether a member is taken to be running, by how long it has been silent."""

    ALIVE = "alive"
    SUSPECT = "suspect"
    DEAD = "dead"


class GossipTarget(NamedTuple):
    """A node or a seed to call."""

    name: str | None  # who must answer; at a seed with no name, any node of the fleet may
    address: str


class SavedMember(NamedTuple):
    """What is kept of a member across a restart."""

    name: str
    address: str
    met: bool


@dataclass(slots=True)
class Member:
    """Another node of the fleet: its addresses, and how calls to and from it went."""

    name: str
    added: float
    heard: float = -math.inf  # its last sign of life, at first hand or not
    met: bool = False  # whether it has ever shown its key to this node
    reached_at: str = ""
    seeded_at: str = ""
    announced_at: str = ""
    rumoured_at: str = ""
    called: float | None = None  # when it last called
    tried: float | None = None  # when the last call to it ended
    failures: int = 0  # calls in a row
    problem: str | None = None  # with the last call
    refusal: str | None = None  # why no summaries pass, although it lives
    revoked: bool = False  # until it shows another key

    @property
    def address(self) -> str:
        """Where to call next. Each failure moves on to another of its addresses."""
        if not self.failures:
            return self.reached_at or self.seeded_at or self.announced_at or self.rumoured_at
        known = self.reached_at, self.seeded_at, self.announced_at, self.rumoured_at
        distinct = list(dict.fromkeys(filter(None, known))) or [""]
        return distinct[self.failures % len(distinct)]


class Membership:
    """The bounded table of the fleet's other nodes.

    Addresses are opaque text. Names that come with a call or an answer are proved by TLS.
    """

    def __init__(self, name: str, round_seconds: float) -> None:
        self.name = name
        self.round_seconds = round_seconds
        self.members: dict[str, Member] = {}
        self.nameless_seeds: list[str] = []
        self._own_addresses: set[str] = set()

    def seed(self, seeds: Iterable[GossipTarget], now: float) -> None:
        """Sets the configured seeds. Call it again whenever a DNS name gives other addresses."""
        nameless = []
        for name, address in seeds:
            if name is None:
                nameless.append(address)
            elif member := self._enter(name, now, displacing=True):
                member.seeded_at = address
        self._own_addresses &= set(nameless)
        self.nameless_seeds = sorted(set(nameless) - self._own_addresses)[:MAX_MEMBERS]

    def unclaimed_seeds(self) -> list[str]:
        """The nameless seeds at which no member is known to answer."""
        if not self.nameless_seeds:
            return []
        taken = {each.address for each in self.members.values() if each.met and not each.failures}
        return [address for address in self.nameless_seeds if address not in taken]

    def state(self, member: Member, now: float) -> Liveness:
        if now - member.heard <= SUSPECT_ROUNDS * self.round_seconds:
            unanswered = member.failures and member.tried and member.tried > member.heard
            return Liveness.SUSPECT if unanswered else Liveness.ALIVE
        silence = now - max(member.heard, member.added)
        return Liveness.DEAD if silence > DEAD_ROUNDS * self.round_seconds else Liveness.SUSPECT

    def split_by_health(self, now: float) -> tuple[list[Member], list[Member]]:
        """The living with which the last exchange, if any, went well; and the others."""
        since = now - SUSPECT_ROUNDS * self.round_seconds
        sound: list[Member] = []
        unsound: list[Member] = []
        for each in self.members.values():
            (unsound if each.heard < since or each.failures or each.refusal else sound).append(each)
        return sound, unsound

    def rumours(self, now: float) -> list[Rumour]:
        """What to tell a peer of others. The long silent are left out, so they stay forgotten."""
        since = now - SUSPECT_ROUNDS * self.round_seconds
        return [
            (name, address, now - each.heard)
            for name, each in self.members.items()
            if each.heard >= since and (address := each.address)
        ]

    def hear(self, rumours: Iterable[Rumour], now: float) -> None:
        members, oldest = self.members, DEAD_ROUNDS * self.round_seconds
        for name, address, age in rumours:
            if 0 <= age <= oldest:
                member = members.get(name) or self._enter(name, now, displacing=False)
                if member and now - age > member.heard:
                    member.heard, member.rumoured_at = now - age, address or member.rumoured_at

    def called_by(self, name: str, address: str, refusal: str | None, now: float) -> None:
        if member := self._meet(name, refusal, now):
            if address and member.announced_at not in ("", address):
                member.reached_at, member.failures = "", 0  # by its own word, it has moved
            member.called, member.announced_at = now, address

    def reached(self, name: str, address: str, refusal: str | None, now: float) -> None:
        if name == self.name and address in self.nameless_seeds:
            self._own_addresses.add(address)
            self.nameless_seeds.remove(address)
        elif member := self._meet(name, refusal, now):
            member.reached_at, member.tried = address, now
            member.failures, member.problem = 0, None

    def failed(self, name: str | None, problem: str, now: float) -> None:
        if name in self.members:
            member = self.members[name]
            member.failures, member.problem, member.tried = member.failures + 1, problem, now

    def revoke(self, name: str, why: str) -> None:
        if member := self.members.get(name):
            member.revoked, member.refusal = True, why

    def forget_silent_members(self, now: float) -> None:
        since = now - max(FORGET_SECONDS, 2 * DEAD_ROUNDS * self.round_seconds)
        for member in [each for each in self.members.values() if each.heard < since]:
            if member.added < since and not member.seeded_at:
                del self.members[member.name]

    def save(self) -> list[SavedMember]:
        return [
            SavedMember(name, address, each.met)
            for name, each in sorted(self.members.items())
            if (address := each.reached_at or each.announced_at or each.rumoured_at)
        ]

    def load(self, saved: Iterable[SavedMember], now: float) -> None:
        for name, address, met in saved:
            if member := self._enter(name, now, displacing=met):
                member.announced_at, member.met = address, met

    def _meet(self, name: str, refusal: str | None, now: float) -> Member | None:
        if member := self._enter(name, now, displacing=True):
            member.heard, member.met, member.refusal, member.revoked = now, True, refusal, False
        return member

    def _enter(self, name: str, now: float, displacing: bool) -> Member | None:
        """Finds or adds a member. In a full table, hearsay displaces nobody and goes first."""
        if name == self.name or name in self.members:
            return self.members.get(name)
        if len(self.members) >= MAX_MEMBERS:
            if not displacing:
                return None
            spare = [each for each in self.members.values() if not each.seeded_at]
            if not spare:
                return None
            del self.members[min(spare, key=lambda each: (each.met, each.heard)).name]
        self.members[name] = Member(name, now)
        return self.members[name]
