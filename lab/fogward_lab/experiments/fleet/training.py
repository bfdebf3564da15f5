"""Trains a simulated fleet on its nodes' flows, and tests every honest node afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.detectors.registry import make_detector
from fogward_core.jobs import catch_up
from fogward_lab.experiments.fleet.partitions import UNUSUAL, FleetData, FlowSample
from fogward_lab.simulator.fleet import ROUND_SECONDS, Fleet
from fogward_lab.simulator.network import Network
from fogward_lab.simulator.stations import Participant, trust_given

LABEL_BATCHES = 8  # one a round; the rounds after them bring no new label
LOSS = 0.05


@dataclass(frozen=True, slots=True)
class TrainingNode:
    """A simulated node, and the labelled flows that it learns batch by batch."""

    participant: Participant
    features: Floats
    attack: Mask

    @classmethod
    def honest(cls, number: int, detector: Detector, flows: FlowSample) -> "TrainingNode":
        participant = Participant.of_detector(f"node-{number}", detector)
        return cls(participant, flows.features, flows.kind > 0)

    def learn_batch(self, batch: int, now: float) -> None:
        rows = np.array_split(np.arange(len(self.attack)), LABEL_BATCHES)[batch]
        verdicts = self.participant.detector.decide(features := self.features[rows])
        self.participant.learn(features, verdicts, self.attack[rows], now)


@dataclass(frozen=True, slots=True)
class FleetScores:
    """The test scores of a fleet, as means over its honest nodes."""

    accuracy: float
    worst_accuracy: float  # of any one
    false_alarms: float
    recall: dict[str, float]
    trust_in_honest: float | None = None
    trust_in_unusual: float | None = None
    trust_in_liars: float | None = None

    @property
    def trust(self) -> tuple[float | None, ...]:
        return self.trust_in_honest, self.trust_in_unusual, self.trust_in_liars


def train_with_gossip(
    honest: Sequence[TrainingNode], liars: Sequence[TrainingNode], rounds: int, seed: int
) -> None:
    nodes = [*honest, *liars]
    participants = [node.participant for node in nodes]
    fleet = Fleet(participants, seed, Network(loss=LOSS), job_seconds=ROUND_SECONDS)
    for number in range(rounds):
        if number < LABEL_BATCHES:
            for node in nodes:
                node.learn_batch(number, fleet.now)
        fleet.run(ROUND_SECONDS)
    fleet.catch_up()


def train_alone(nodes: Sequence[TrainingNode]) -> None:
    for node in nodes:
        for batch in range(LABEL_BATCHES):
            node.learn_batch(batch, 0.0)
            catch_up(node.participant.detector)


def score_fleet(honest: Sequence[TrainingNode], data: FleetData) -> FleetScores:
    features = data.test.features
    detectors = [node.participant.detector for node in honest]
    flagged = np.stack([detector.decide(features).action > 0 for detector in detectors])
    names = [node.participant.name for node in honest]
    given = trust_given(node.participant for node in honest)

    def mean_trust(origins: Iterable[str]) -> float | None:
        weights = [weight for origin in origins for weight in given.get(origin, ())]
        return fmean(weights) if weights else None

    return replace(
        score_flags(flagged, data),
        trust_in_honest=mean_trust(names),
        trust_in_unusual=mean_trust([names[UNUSUAL]]),
        trust_in_liars=mean_trust(given.keys() - names),
    )


def score_flags(flagged: Mask, data: FleetData) -> FleetScores:
    """Scores a row for each model, which says which test flows it flags."""
    kind = data.test.kind
    accuracy = (flagged == (kind > 0)).mean(axis=1)
    shares = {data.kinds[each]: flagged[:, kind == each].mean() for each in np.unique(kind)}
    return FleetScores(
        float(accuracy.mean()),
        float(accuracy.min()),
        float(shares.pop(data.kinds[0])),
        {name: float(share) for name, share in shares.items()},
    )


def honest_nodes(
    data: FleetData, name: str, seed: int, rule: AggregationRule | None = None
) -> list[TrainingNode]:
    nodes = []
    for number, flows in enumerate(data.nodes):
        detector = make_detector(name, data.dimension, seed + 1000 * number, data.prior)
        if rule and isinstance(detector, AveragesParameters):
            detector.rule = rule
        nodes.append(TrainingNode.honest(number, detector, flows))
    return nodes
