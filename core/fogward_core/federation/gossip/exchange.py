"""What two nodes say to each other. The agent carries it over gRPC, the simulator in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fogward_core.detectors.registry import basis_difference
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import MAX_ORIGINS, SummaryLedger
from fogward_core.federation.gossip.membership import MAX_MEMBERS, Membership, Rumour
from fogward_core.federation.gossip.schedule import CallSchedule, RandomDraws
from fogward_core.federation.gossip.summary import Digest, Summary

MAX_SUMMARIES = 64  # in one message
MAX_SUMMARY_BYTES = 2**20  # in one message, which a link of 1 Mbit/s carries within the timeout
MAX_SWAPS = 64  # in one exchange
SHARES_NOTHING = "a detector that does not gossip"


class Offer(NamedTuple):
    """What one end of an exchange says of itself."""

    basis: str
    digest: Digest
    rumours: Sequence[Rumour]


class SummaryBatch(NamedTuple):
    """The summaries that go into one message."""

    summaries: list[Summary]
    more: bool  # whether others did not fit


def check_size(origins: int, members: int) -> None:
    """Refuses an offer that is too large, before it is read."""
    if origins > 2 * MAX_ORIGINS:
        raise InputError(f"a digest of {origins:,} origins is too long")
    if members > MAX_MEMBERS:
        raise InputError(f"{members:,} members are over the limit of {MAX_MEMBERS}")


class Gossiper:
    """One node's side of gossip. It answers calls, and holds what its own calls need.

    Nodes with different bases swap no summaries, and still tell each other of members.
    """

    def __init__(
        self,
        basis: str,
        ledger: SummaryLedger | None,
        membership: Membership,
        random: RandomDraws,
        now: float,
    ) -> None:
        self.set_ledger(basis, ledger)
        self.membership = membership
        self.call_schedule = CallSchedule(membership, random, now)
        self._random = random

    def set_ledger(self, basis: str, ledger: SummaryLedger | None) -> None:
        self.basis = basis if ledger else SHARES_NOTHING
        self.ledger = ledger

    def offer(self, now: float, with_rumours: bool = True) -> Offer:
        rumours = self.membership.rumours(now) if with_rumours else []
        return Offer(self.basis, self.digest(), rumours)

    def digest(self) -> Digest:
        return self.ledger.digest() if self.ledger else {}

    def answer(
        self, caller: str, address: str, theirs: Offer, opening: bool, now: float
    ) -> tuple[Offer, SummaryBatch]:
        """The reply to a peer's offer. Only the `opening` swap of an exchange tells of members."""
        batch, offer = self.summaries_for(theirs), self.offer(now, opening)
        self.membership.hear(theirs.rumours, now)
        self.membership.called_by(caller, address, self.refusal(theirs), now)
        return offer, batch

    def refusal(self, theirs: Offer) -> str | None:
        """Why no summaries can pass between the two, or None if they can."""
        return None if theirs.basis == self.basis else basis_difference(theirs.basis, self.basis)

    def new_refusal(self, peer: str, theirs: Offer) -> str | None:
        """As `refusal`, unless it is known of that peer. Ask before `answer` or `hear`."""
        refusal, member = self.refusal(theirs), self.membership.members.get(peer)
        return None if member and member.refusal == refusal else refusal

    def summaries_for(self, theirs: Offer) -> SummaryBatch:
        """The summaries that the peer lacks, as many as fit a message."""
        if not self.ledger or self.refusal(theirs):
            return SummaryBatch([], False)
        self.ledger.note_digest(theirs.digest)
        lacking = self.ledger.newer_than(theirs.digest)
        chosen, room = [], MAX_SUMMARY_BYTES
        # In a fixed order, some that the peer keeps refusing could crowd out the rest.
        for index in self._random.permutation(len(lacking))[:MAX_SUMMARIES].tolist():
            if len(lacking[index].sealed) <= room:
                room -= len(lacking[index].sealed)
                chosen.append(lacking[index])
        return SummaryBatch(chosen, len(chosen) < len(lacking))


class Exchange:
    """The caller's side of a call. It swaps while more is to come, so a new node starts warm.

    Send each `request`, `hear` the answer, receive its summaries, and push those that `hear` gave.
    """

    def __init__(self, gossiper: Gossiper, address: str) -> None:
        self._gossiper = gossiper
        self._address = address
        self._swaps = 0
        self._ours: Digest | None = None
        self._theirs: Digest | None = None
        self._more_to_come = self._more_to_give = False

    @property
    def opening(self) -> bool:
        return not self._swaps

    def request(self, now: float) -> Offer | None:
        """The next offer, or None when it is over or either end stops taking what it is sent."""
        gaining = self._more_to_come and self._gossiper.digest() != self._ours
        if not (self.opening or gaining or self._more_to_give) or self._swaps >= MAX_SWAPS:
            return None
        offer = self._gossiper.offer(now, self.opening)
        self._ours = offer.digest
        return offer

    def hear(self, callee: str, theirs: Offer, more: bool, now: float) -> list[Summary]:
        gossiper = self._gossiper
        batch, refusal = gossiper.summaries_for(theirs), gossiper.refusal(theirs)
        gossiper.membership.hear(theirs.rumours, now)
        gossiper.membership.reached(callee, self._address, refusal, now)
        if not refusal and callee != gossiper.membership.name:
            gossiper.call_schedule.served()
        self._more_to_come, self._more_to_give = more, batch.more and theirs.digest != self._theirs
        self._theirs, self._swaps = theirs.digest, self._swaps + 1
        return batch.summaries
