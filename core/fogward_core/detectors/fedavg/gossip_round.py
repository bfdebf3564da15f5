"""A round of FedAvg at one node: test the peers, average those that pass, and train on."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Tensors
from fogward_core.detectors.fedavg.aggregation_rules import RuleLike, as_rule
from fogward_core.detectors.fedavg.averaging import Contribution, aggregate, clipped, server_step
from fogward_core.detectors.fedavg.local_training import LocalTraining
from fogward_core.detectors.fedavg.updates import Together, validate_updates
from fogward_core.detectors.trust import DISTRUSTED_BELOW, Trust, ValidationSet, counted_origins

SELF = ""  # what this node last released, among the origins
MAX_RADII = 5  # of the average from the starter


class NodeParameters(NamedTuple):
    """The three parameter vectors that a node keeps."""

    starter: Array
    shared: Array  # the average
    own: Array  # the one that decides


class RuleMemory(NamedTuple):
    """A rule's state at one node, and a checksum of each offer that it last stepped on."""

    state: Tensors
    offers: dict[str, int]


class GossipRoundResult(NamedTuple):
    """What a round gives: trust in each peer, the new parameters, and any offer for the peers."""

    trust: dict[str, Trust]
    models: NodeParameters
    offer: Contribution | None
    memory: RuleMemory | None = None


@dataclass(frozen=True, slots=True, eq=False)
class GossipRound:
    """One round at one node. It holds a copy of all that it needs, so any thread can run it."""

    offered: dict[str, Contribution]
    fading: dict[str, float]
    rule: RuleLike
    validation: ValidationSet
    training: LocalTraining
    models: NodeParameters
    makes_offer: bool
    memory: RuleMemory | None = None

    def run(self) -> GossipRoundResult:
        training, (starter, _, own), trust = self.training, self.models, self.test_peers()
        counted, shared = list(self._weights(trust)), self._average(trust)
        rule, memory = as_rule(self.rule), None
        if counted and rule.has_step:
            shared, memory = self._step(counted, shared)
        hears_peers = any(name != SELF for name in counted)
        proximal = rule.proximal(training.model.radius)
        # A node that hears from nobody goes on from where it was.
        trained = training.train(shared if hears_peers else own, proximal)
        own = training.adapt(shared, trained) if hears_peers else trained
        offer = None
        if self.makes_offer and training.privacy:
            offer = training.contribute(shared)
        elif self.makes_offer and training.samples:
            offer = Contribution(trained, training.samples)
        return GossipRoundResult(trust, NodeParameters(starter, shared, own), offer, memory)

    def test_peers(self) -> dict[str, Trust]:
        peers = {name: each.parameters for name, each in self.offered.items() if name != SELF}
        if not peers:
            return {}
        model, together = self.training.model, Together(self.models.shared, self._average)
        return validate_updates(model, self.validation, peers, self.models.starter, together)

    def _weights(self, trust: Mapping[str, Trust]) -> dict[str, float]:
        """The weight of each origin that counts."""
        everyone = {name: trust.get(name, Trust(1.0, "its own")) for name in self.offered}
        counted = counted_origins(everyone)
        return {name: everyone[name].weight * self.fading.get(name, 1.0) for name in counted}

    def _average(self, trust: Mapping[str, Trust]) -> Array:
        """The average. Origins train from different bases, so their median serves as the centre."""
        if not (weights := self._weights(trust)):
            return self.models.shared
        counted = [self.offered[name] for name in weights]
        # Whatever its weight, an origin would have a full say in the median.
        trusted = [
            name for name in weights if name == SELF or trust[name].weight >= DISTRUSTED_BELOW
        ]
        centre = np.median([self.offered[name].parameters for name in trusted], axis=0)
        radius = self.training.model.radius
        return self._bounded(
            aggregate(self.rule, centre, radius, counted, np.array([*weights.values()]))
        )

    def _step(self, origins: list[str], average: Array) -> tuple[Array, RuleMemory]:
        """The rule's step toward the average, taken only when an offer is new.

        When the origins change, it starts afresh from the average. So a newcomer catches up at
        once, and an origin that is dropped leaves no momentum behind.
        """
        offers = {name: zlib.crc32(self.offered[name].parameters.tobytes()) for name in origins}
        memory, shared = self.memory, self.models.shared
        if not memory or memory.offers.keys() != offers.keys():
            return average, RuleMemory({}, offers)
        if memory.offers == offers:
            return shared, memory
        radius = self.training.model.radius
        moved, state = server_step(as_rule(self.rule), shared, average, memory.state, radius)
        return self._bounded(moved), RuleMemory(state, offers)

    def _bounded(self, average: Array) -> Array:
        # Parameters scaled up judge as before and so pass the test, but no training can move them.
        starter, radius = self.models.starter, self.training.model.radius
        return np.asarray(starter + clipped(average - starter, MAX_RADII * radius), np.float32)
