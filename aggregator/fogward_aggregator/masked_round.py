"""The aggregator's side of a round under secure aggregation: keys, masked updates, then seeds."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from fogward_aggregator.members import MemberRegistry
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.trust import Trust
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import DECLINED, FedAvgRound, FedAvgRounds, MemberPoll
from fogward_proto.fedavg.masking import (
    EXTRA_WORDS,
    SEED_BYTES,
    WORD,
    roster_digest,
    signer_of,
    unmasked_mean,
)
from fogward_proto.pki.identity import Identity
from fogward_proto.v1 import aggregation_pb2 as wire

_ANSWER_TO = {"summons": "key", "roster": "masked", "unmask": "seed"}


@dataclass(eq=False, repr=False)
class MaskedRound:
    """One round under secure aggregation, in three steps that each poll the members.

    It collects their round keys, then their masked updates, and then the seeds of their own masks.
    If a member drops out of the second step, that step is repeated without it. Each step but the
    last may take half of the time left, so that there is time for this.
    """

    rounds: FedAvgRounds
    current: FedAvgRound
    registry: MemberRegistry
    identity: Identity
    context: bytes

    def __post_init__(self) -> None:
        self.step = MemberPoll[wire.FromMember]((), 0)
        self._wanted, self._digest = "", b""

    async def run(self) -> Contribution | None:
        """Runs the steps and closes the round, unless something else has closed it meanwhile."""
        rounds = self.rounds
        self.current.waiting.clear()  # each step keeps its own poll
        summons = wire.Summons(
            seconds=self._seconds_left() / 2, masked=True, proximal=self.current.proximal
        )
        answers = await self._ask(self.current.asked, wire.FromAggregator(summons=summons))
        keys = {name: answer.key for name, answer in sorted(answers.items())}
        is_futile = not self.step.waiting and len(keys) < rounds.terms.quorum
        while self._is_open() and len(keys) >= rounds.terms.quorum:
            self._digest = roster_digest(self.context, list(keys.values()))
            roster = wire.Roster(keys=keys.values())
            masked = await self._ask(keys, wire.FromAggregator(roster=roster))
            if len(masked) == len(keys) and self._is_open():
                return await self._unmask(masked)
            keys = {name: key for name, key in keys.items() if name in masked}
        why = f"below the quorum: {len(keys)} of {rounds.terms.quorum} masked updates"
        return self._abandon(why, retry=not is_futile)

    def receive(self, name: str, answer: wire.FromMember) -> None:
        """Takes a member's answer to the current step, or raises InputError with the reason."""
        kind = answer.WhichOneof("kind")
        if answer.round != self.current.number:
            raise InputError(f"late: round {answer.round} is not open")
        self.step.mark_answered(name, time.monotonic())
        if kind == "decline":
            self.rounds.note(name, DECLINED)
            return
        try:
            self._check(name, kind, answer)
        except InputError as error:
            self.rounds.note(name, Trust(0.0, f"refused: {error}"))
            raise
        answer.DiscardUnknownFields()  # or a key's padding would go to every member in the roster
        self.step.answers[name] = answer

    def _check(self, name: str, kind: str | None, answer: wire.FromMember) -> None:
        size = (len(self.current.base) + EXTRA_WORDS) * WORD.itemsize
        if kind != self._wanted:
            raise InputError(f"the answer should be `{self._wanted}`, not `{kind}`")
        if kind == "key" and signer_of(answer.key, self.context, self.identity) != name:
            raise InputError("the round key is another member's")
        if kind == "masked" and answer.masked.roster != self._digest:
            raise InputError("the update is masked for another roster")
        if kind == "masked" and len(answer.masked.words) != size:
            raise InputError(f"a masked update should have {size:,} bytes")
        if kind == "seed" and len(answer.seed) != SEED_BYTES:
            raise InputError(f"a seed should have {SEED_BYTES} bytes")

    async def _unmask(self, masked: dict[str, wire.FromMember]) -> Contribution | None:
        answers = await self._ask(masked, wire.FromAggregator(unmask=self._digest), share=1)
        if len(answers) < len(masked) or not self._is_open():
            return self._abandon("void: a member dropped out while the sum was being unmasked")
        words = [each.masked.words for each in masked.values()]
        seeds = [each.seed for each in answers.values()]
        try:
            mean = unmasked_mean(self.current.base, self.rounds.model.radius, words, seeds)
        except InputError as error:
            return self._abandon(f"void: {error}")
        return self.rounds.close_on_mean(mean, masked)

    async def _ask(
        self, names: Iterable[str], request: wire.FromAggregator, share: float = 0.5
    ) -> dict[str, wire.FromMember]:
        closes_at = time.monotonic() + share * self._seconds_left()
        self.step = step = MemberPoll[wire.FromMember](
            self.registry.members.keys() & names, closes_at
        )
        self._wanted = _ANSWER_TO[request.WhichOneof("kind") or ""]
        request.round = self.current.number
        self.registry.post(request, step.asked)
        await self.registry.wait(lambda: step.ends_at if self._is_open() else 0)
        for name in step.waiting if self._is_open() else ():
            self.rounds.note(name, Trust(0.0, f"dropped out of round {self.current.number}"))
        return step.answers

    def _abandon(self, why: str, retry: bool = True) -> Contribution | None:
        if self._is_open():
            self.rounds.abandon(why, retry=retry)
        return None

    def _seconds_left(self) -> float:
        return self.current.closes_at - time.monotonic()

    def _is_open(self) -> bool:
        return self.rounds.current is self.current
