"""A member's reply to each request of its aggregator."""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from fogward_core.arrays import Array
from fogward_core.base.tensors import encode_tensors
from fogward_core.detectors.fedavg.averaging import Contribution, clipped
from fogward_core.detectors.fedavg.rules.fedprox import checked_mu
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.errors import InputError
from fogward_proto.fedavg.masking import Masker, round_context
from fogward_proto.pki.identity import Identity
from fogward_proto.v1 import aggregation_pb2 as wire


class RoundLearner(Protocol):
    """What trains in an aggregator's rounds: an agent's detector, or a lower aggregator."""

    basis: str
    starter: Array
    radius: float

    def news(self) -> int:
        """Returns 0 with nothing to train on, and another number whenever there is more."""

    def take(self, model: Contribution, era: int) -> None:
        """Adopts the aggregator's model."""

    async def contribute(self, base: Array, seconds: float, proximal: float) -> Contribution | None:
        """Trains one round from `base` within `seconds`, with that μ. None declines."""

    def cut_off(self) -> None:
        """Notes that the aggregator cannot be reached, until the next `take`."""


class RoundBase(NamedTuple):
    """The model that a round starts from, both as it was sent and decoded."""

    encoded: bytes
    parameters: Array
    era: int


@dataclass(eq=False, repr=False)
class RoundResponder:
    """Answers the requests of a round: with an update, or with the three steps of masking.

    With `masked_only`, it never gives an unmasked update.
    """

    learner: RoundLearner
    identity: Identity
    aggregator: str
    masked_only: bool
    _masker: Masker | None = field(default=None, init=False)

    async def reply(self, request: wire.FromAggregator, base: RoundBase | None) -> wire.FromMember:
        """Returns the answer to a request, or raises InputError if it must be declined."""
        if request.HasField("summons"):
            self._masker = None
            return await self._contribute(request.round, request.summons, base)
        if not self._masker:
            raise InputError("this member holds no key for that round")
        if request.HasField("roster"):
            masked = await asyncio.to_thread(self._masker.mask, list(request.roster.keys))
            return wire.FromMember(masked=masked)
        return wire.FromMember(seed=self._masker.reveal(request.unmask))

    async def _contribute(
        self, number: int, summons: wire.Summons, base: RoundBase | None
    ) -> wire.FromMember:
        if self.masked_only and not summons.masked:
            raise InputError("the aggregator asks for an unmasked update")
        if not base:
            raise InputError("the aggregator has sent no model to train from")
        proximal = checked_mu(summons.proximal)
        trained = await self.learner.contribute(base.parameters, summons.seconds, proximal)
        if not trained:
            return wire.FromMember(decline=True)
        if not summons.masked:
            return wire.FromMember(update=encode_tensors(pack(trained, base.era)))
        update = clipped(trained.parameters - base.parameters, self.learner.radius)
        context = round_context(self.aggregator, number, base.encoded)
        self._masker = Masker(self.identity, self.aggregator, context, update, trained.samples)
        return wire.FromMember(key=self._masker.key)
