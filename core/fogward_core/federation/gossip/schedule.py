"""Whom a node calls, and when.

A round has one call to a member in good order, and one to a member or seed that is not, which is
how a partition heals. Until one is answered, further calls go only to nodes that this one has met
and to seeds. So the dead cost a few seconds, and hearsay steers at most two calls a round.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from fogward_core.federation.gossip.membership import GossipTarget, Member, Membership

MESSAGE_TIMEOUT = 10.0  # for each message and its answer
RETRY_SECONDS = 3.0


class RandomDraws(Protocol):
    """What gossip uses of numpy's `Generator`."""

    def random(self) -> float: ...

    def uniform(self, low: float, high: float, /) -> float: ...

    def integers(self, count: int, /) -> Any: ...

    def permutation(self, count: int, /) -> Any: ...


class CallSchedule:
    """Picks the peers to call. Calls run side by side, so a frozen peer delays only its own."""

    def __init__(self, membership: Membership, random: RandomDraws, now: float) -> None:
        self._membership = membership
        self._random = random
        self._called: set[str] = set()
        self._under_way: set[GossipTarget] = set()
        self._served = False
        self.wake_at = self._next_round = now + random.uniform(0, min(membership.round_seconds, 1))

    def due(self, now: float) -> list[GossipTarget]:
        """The calls to begin now. Ask at `wake_at`, and tell `ended` of each call."""
        interval, calls = self._membership.round_seconds, []
        if now >= self._next_round:
            self._next_round = now + interval * self._random.uniform(0.75, 1.25)
            self._served = False
            self._membership.forget_silent_members(now)
            sound, unsound = self._membership.split_by_health(now)
            calls += self._begin(self._in_turn(sound) or self._dependable())
            calls += self._begin(self._doubtful(unsound))
        elif not self._served:
            calls += self._begin(self._dependable())
        retry_at = now + min(RETRY_SECONDS, interval / 2)
        self.wake_at = self._next_round if self._served else min(retry_at, self._next_round)
        return calls

    def served(self) -> None:
        """A node with the same basis has answered, which is all that this round needs."""
        self._served = True

    def ended(self, call: GossipTarget) -> None:
        self._under_way.remove(call)

    def _begin(self, choice: Sequence[GossipTarget]) -> list[GossipTarget]:
        if not choice:
            return []
        call = choice[int(self._random.integers(len(choice)))]
        self._under_way.add(call)
        return [call]

    def _in_turn(self, sound: Sequence[Member]) -> list[GossipTarget]:
        """Every member once before any twice, so that bad luck starves none."""
        self._called &= self._membership.members.keys()
        if not (waiting := [each for each in sound if each.name not in self._called]):
            self._called, waiting = set(), list(sound)
        if not waiting:
            return []
        member = waiting[int(self._random.integers(len(waiting)))]
        self._called.add(member.name)
        return self._idle([member])

    def _dependable(self) -> list[GossipTarget]:
        members = [each for each in self._membership.members.values() if not each.refusal]
        met = self._idle([each for each in members if each.met and not each.failures])
        return met or self._idle([each for each in members if each.seeded_at]) + self._nameless()

    def _doubtful(self, unsound: Sequence[Member]) -> list[GossipTarget]:
        """Invented members, however many, take only half of these turns."""
        known = self._idle([each for each in unsound if each.met or each.seeded_at])
        hearsay = self._idle([each for each in unsound if not (each.met or each.seeded_at)])
        known += self._nameless()
        return (known or hearsay) if self._random.random() < 0.5 else (hearsay or known)

    def _nameless(self) -> list[GossipTarget]:
        calls = (GossipTarget(None, address) for address in self._membership.unclaimed_seeds())
        return [call for call in calls if call not in self._under_way]

    def _idle(self, members: Sequence[Member]) -> list[GossipTarget]:
        calls = (GossipTarget(each.name, each.address) for each in members)
        return [call for call in calls if call.address and call not in self._under_way]
