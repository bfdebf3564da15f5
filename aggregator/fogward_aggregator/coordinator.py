"""Runs the core's FedAvg rounds on the real clock, among the connected members."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fogward_aggregator.masked_round import MaskedRound
from fogward_aggregator.members import ConnectedMember, MemberRegistry
from fogward_aggregator.metrics import AggregatorMetrics
from fogward_aggregator.store import AggregatorStore
from fogward_core.arrays import Array
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_REASON_LENGTH, FedAvgRound, FedAvgRounds
from fogward_proto.fedavg.masking import round_context
from fogward_proto.pki.keyring import Keyring
from fogward_proto.v1 import aggregation_pb2 as wire

log = logging.getLogger(__name__)

SHARE_OF_DEADLINE = 0.8  # of the parent's, for a tier's round; the rest is for the way up

Warn = Callable[[str, object], None]  # our own subject, and outside text


@dataclass(eq=False, repr=False)
class RoundCoordinator:
    """Opens rounds, collects the members' answers, and saves and distributes each new model.

    The core decides when a round is due and how updates are averaged, and does no I/O. This class
    gives it the time and the messages. With `secure`, each round is a `MaskedRound`.
    """

    rounds: FedAvgRounds
    store: AggregatorStore
    keyring: Keyring
    metrics: AggregatorMetrics
    warn: Warn
    secure: bool

    def __post_init__(self) -> None:
        self.registry = MemberRegistry()
        self.news_count = 0  # how often members have told of new labels
        self.store_problem: str | None = None
        self._model = wire.FromAggregator()
        self._masked: MaskedRound | None = None

    @property
    def awaited(self) -> set[str]:
        """The members whose answer the open round still lacks."""
        poll = self._masked.step if self._masked else self.rounds.current
        return poll.waiting if poll else set()

    async def run(self) -> None:
        while True:
            await self.registry.wait(lambda: self.rounds.next_at)
            await self.run_round()

    async def run_round(
        self, within: float = math.inf, proximal: float = 0.0
    ) -> Contribution | None:
        """Runs one round of at most `within` seconds, and returns its average unless it is void."""
        rounds = self.rounds
        current = rounds.open(time.monotonic(), within, proximal)
        self.publish()
        try:
            average = await (self._run_masked(current) if self.secure else self._run_plain(current))
        finally:
            if rounds.current is current:
                rounds.abandon("abandoned, as the parent is gone")
            self.publish()
        log.info("round %d: %s", current.number, rounds.outcome)
        self.metrics.rounds.labels("averaged" if average else "void").inc()
        return average

    def publish(self) -> None:
        """Saves whatever has changed, and then hands on a new model."""
        try:
            self.store.save()
            self.store_problem = None
        except OSError as error:
            self.store_problem = f"cannot save the state: {error.strerror}"
            self.warn("going on unsaved", self.store_problem)
        self.metrics.saves.labels("failed" if self.store_problem else "ok").inc()
        model = encode_tensors(pack(self.rounds.shared, self.rounds.era))
        if model != self._model.model:
            self._model = wire.FromAggregator(model=model)
            self.registry.post(self._model, self.registry.members)
        self.registry.notify()

    def apply_revocations(self) -> None:
        """Removes revoked members, sends the list to the rest, and starts over in a new era."""
        revocations = self.keyring.revocations
        for member in list(self.registry.members.values()):
            if member.certificate in revocations:
                self.remove_member(member, f"the key of {member.name} is revoked")
            else:
                self._post_revocations(member)
        self.rounds.start_over(revocations.era)
        self.publish()

    def add_member(self, member: ConnectedMember, basis: str) -> None:
        """Admits a member in place of any earlier connection of its name, or raises InputError."""
        self.rounds.join(member.name, basis)
        if earlier := self.registry.members.get(member.name):
            self.remove_member(earlier, f"another connection has the key of {member.name}")
            self.rounds.join(member.name, basis)
        self.registry.members[member.name] = member
        self._post_revocations(member)
        member.post(self._model)
        log.info("%s has joined", member.name)
        self.registry.notify()

    def remove_member(self, member: ConnectedMember, why: str) -> None:
        if self.registry.members.get(member.name) is member:
            del self.registry.members[member.name]
            self.awaited.discard(member.name)
            self.rounds.leave(member.name)
            if not member.eviction.done():
                member.eviction.set_result(why)
            log.info("%s has left: %s", member.name, why)
            self.registry.notify()

    def receive(self, member: ConnectedMember, message: wire.FromMember) -> None:
        """Handles a member's message. The member is told why an answer is refused."""
        kind = message.WhichOneof("kind")
        if kind is None or self.registry.members.get(member.name) is not member:
            return
        if kind == "news":
            self.news_count += 1
            self.rounds.note_new_labels()
        else:
            try:
                self._take_answer(member.name, message)
                self.metrics.answers.labels("declined" if kind == "decline" else "taken").inc()
            except InputError as error:
                self.metrics.answers.labels("refused").inc()
                self.warn("refused an answer", f"{member.name}: {error}")
                reason = str(error)[:MAX_REASON_LENGTH]
                member.post(wire.FromAggregator(round=message.round, refusal=reason))
        self.registry.notify()

    def _take_answer(self, name: str, answer: wire.FromMember) -> None:
        rounds, now = self.rounds, time.monotonic()
        if self._masked:
            self._masked.receive(name, answer)
        elif answer.HasField("update"):
            try:
                update = decode_tensors(answer.update)
            except InputError:
                update = {}  # which uses up its answer, and is refused for the arrays that it lacks
            rounds.submit(name, answer.round, rounds.basis, update, now)
        else:
            rounds.decline(name, answer.round, now)

    async def _run_plain(self, current: FedAvgRound) -> Contribution | None:
        summons = wire.Summons(
            seconds=current.closes_at - time.monotonic(), proximal=current.proximal
        )
        request = wire.FromAggregator(round=current.number, summons=summons)
        self.registry.post(request, current.asked)
        await self.registry.wait(lambda: current.ends_at)
        return self.rounds.close() if self.rounds.current is current else None

    async def _run_masked(self, current: FedAvgRound) -> Contribution | None:
        identity = self.keyring.identity
        context = round_context(identity.name, current.number, self._model.model)
        self._masked = masked = MaskedRound(self.rounds, current, self.registry, identity, context)
        try:
            return await masked.run()
        finally:
            if self._masked is masked:
                self._masked = None

    def _post_revocations(self, member: ConnectedMember) -> None:
        if pem := self.keyring.revocations.pem:
            member.post(wire.FromAggregator(revocations=pem))


class TierLearner:
    """An aggregator as a member of its parent. Its update is the average of a round of its own."""

    def __init__(self, coordinator: RoundCoordinator) -> None:
        self._coordinator = coordinator
        self._rounds = rounds = coordinator.rounds
        self.basis, self.starter, self.radius = rounds.basis, rounds.starter, rounds.model.radius
        rounds.led = True  # until the first call fails

    def news(self) -> int:
        return self._coordinator.news_count

    def take(self, model: Contribution, era: int) -> None:
        self._rounds.follow(model)
        self._coordinator.publish()

    async def contribute(self, base: Array, seconds: float, proximal: float) -> Contribution | None:
        if not (seconds > 0 and np.array_equal(base, self._rounds.shared.parameters)):
            return None
        return await self._coordinator.run_round(SHARE_OF_DEADLINE * seconds, proximal)

    def cut_off(self) -> None:
        self._rounds.cut_off()
        self._coordinator.registry.notify()
