"""Runs the core's rounds on the real clock, among the members in the hall."""

import logging
import math
import time
from collections.abc import Callable

from fogward_aggregator.clients import Hall, Seat
from fogward_aggregator.masked_round import MaskedRound
from fogward_aggregator.metrics import Metrics
from fogward_aggregator.store import Store
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_REASON_LENGTH, FedAvgRound, FedAvgRounds
from fogward_proto.fedavg.masking import round_context
from fogward_proto.pki.keyring import Keyring
from fogward_proto.v1 import aggregation_pb2 as wire

log = logging.getLogger(__name__)

Warn = Callable[[str, object], None]  # our own subject, and outside text


class Chair:
    def __init__(
        self,
        rounds: FedAvgRounds,
        store: Store,
        keyring: Keyring,
        metrics: Metrics,
        warn: Warn,
        secure: bool,
    ) -> None:
        self.rounds, self.store, self.keyring = rounds, store, keyring
        self.metrics, self.warn, self.secure = metrics, warn, secure
        self.hall = Hall()
        self.news = 0  # how often a member has had some
        self.store_problem: str | None = None
        self._model = wire.FromAggregator()
        self._masked: MaskedRound | None = None

    @property
    def awaited(self) -> set[str]:
        roll = self._masked.step if self._masked else self.rounds.current
        return roll.waiting if roll else set()

    async def run(self) -> None:
        while True:
            await self.hall.wait(lambda: self.rounds.next_at)
            await self.play()

    async def play(self, within: float = math.inf) -> Contribution | None:
        """One round."""
        rounds = self.rounds
        current = rounds.open(time.monotonic(), within)
        self.publish()
        try:
            average = await (self._play_masked(current) if self.secure else self._play(current))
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
            self.hall.post(self._model, self.hall.seats)
        self.hall.stir()

    def heed_keyring(self) -> None:
        revocations = self.keyring.revocations
        for seat in list(self.hall.seats.values()):
            if seat.certificate in revocations:
                self.unseat(seat, f"the key of {seat.name} is revoked")
            else:
                self._post_revocations(seat)
        self.rounds.start_over(revocations.era)
        self.publish()

    def seat(self, seat: Seat, basis: str) -> None:
        self.rounds.join(seat.name, basis)
        if earlier := self.hall.seats.get(seat.name):
            self.unseat(earlier, f"another connection has the key of {seat.name}")
            self.rounds.join(seat.name, basis)
        self.hall.seats[seat.name] = seat
        self._post_revocations(seat)
        seat.post(self._model)
        log.info("%s has joined", seat.name)
        self.hall.stir()

    def unseat(self, seat: Seat, why: str) -> None:
        if self.hall.seats.get(seat.name) is seat:
            del self.hall.seats[seat.name]
            self.awaited.discard(seat.name)
            self.rounds.leave(seat.name)
            if not seat.eviction.done():
                seat.eviction.set_result(why)
            log.info("%s has left: %s", seat.name, why)
            self.hall.stir()

    def hear(self, seat: Seat, message: wire.FromMember) -> None:
        kind = message.WhichOneof("kind")
        if kind is None or self.hall.seats.get(seat.name) is not seat:
            return
        if kind == "news":
            self.news += 1
            self.rounds.note_new_labels()
        else:
            try:
                self._take_answer(seat.name, message)
                self.metrics.answers.labels("declined" if kind == "decline" else "taken").inc()
            except InputError as error:
                self.metrics.answers.labels("refused").inc()
                self.warn("refused an answer", f"{seat.name}: {error}")
                reason = str(error)[:MAX_REASON_LENGTH]
                seat.post(wire.FromAggregator(round=message.round, refusal=reason))
        self.hall.stir()

    def _take_answer(self, name: str, answer: wire.FromMember) -> None:
        rounds, now = self.rounds, time.monotonic()
        if self._masked:
            self._masked.hear(name, answer)
        elif answer.HasField("update"):
            try:
                update = decode_tensors(answer.update)
            except InputError:
                update = {}  # which uses up its answer, and is refused for the arrays that it lacks
            rounds.submit(name, answer.round, rounds.basis, update, now)
        else:
            rounds.decline(name, answer.round, now)

    async def _play(self, current: FedAvgRound) -> Contribution | None:
        summons = wire.Summons(seconds=current.closes_at - time.monotonic())
        self.hall.post(wire.FromAggregator(round=current.number, summons=summons), current.asked)
        await self.hall.wait(lambda: current.ends_at)
        return self.rounds.close() if self.rounds.current is current else None

    async def _play_masked(self, current: FedAvgRound) -> Contribution | None:
        identity = self.keyring.identity
        context = round_context(identity.name, current.number, self._model.model)
        self._masked = masked = MaskedRound(self.rounds, current, self.hall, identity, context)
        try:
            return await masked.play()
        finally:
            if self._masked is masked:
                self._masked = None

    def _post_revocations(self, seat: Seat) -> None:
        if pem := self.keyring.revocations.pem:
            seat.post(wire.FromAggregator(revocations=pem))
