"""Five honest nodes, one of them unlike the rest, with and without three that lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from fogward_core.arrays import Tensors
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.protocols import Detector
from fogward_core.detectors.registry import make_detector
from fogward_lab.experiments.fleet.partitions import FleetData
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    TrainingNode,
    honest_nodes,
    score_fleet,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed
from fogward_lab.experiments.liars.adaptive import LiarFlows
from fogward_lab.experiments.liars.lies import Lie, make_liars
from fogward_lab.simulator.stations import Participant

HONEST, LIARS = 5, 3
ROUNDS = 12
DETECTORS = ("pooled", *MODELS)
NO_LIARS = "no liars"


@dataclass(frozen=True, slots=True)
class LiarsTrial:
    """The runs of one seed."""

    hidden: str  # the attack that liars hide
    scores: dict[str, dict[str, FleetScores]]  # by detector, and then by lie


def run_liars(
    traffic: FleetTraffic,
    detectors: Sequence[str],
    seeds: Sequence[int],
    with_prior: bool = True,
    lies: Sequence[Lie] = tuple(Lie),
) -> list[LiarsTrial]:
    return for_each_seed(partial(_trial, traffic, detectors, with_prior, lies), seeds)


def _trial(
    traffic: FleetTraffic, names: Sequence[str], with_prior: bool, lies: Sequence[Lie], seed: int
) -> LiarsTrial:
    data = traffic.partition(seed, HONEST, LIARS)
    return try_lies(data if with_prior else replace(data, prior=None), names, lies, seed)


def try_lies(data: FleetData, names: Sequence[str], lies: Sequence[Lie], seed: int) -> LiarsTrial:
    """Runs each detector without liars, and then under each lie that suits it."""
    scores: dict[str, dict[str, FleetScores]] = {name: {} for name in names}
    for name in names:
        for lie in (None, *lies):
            honest = honest_nodes(data, name, seed)
            detectors = [node.participant.detector for node in honest]
            if not lie or lie.suits(detectors[0]):
                liars = _liars(lie, data, name, detectors, seed) if lie else []
                train_with_gossip(honest, liars, ROUNDS, seed)
                scores[name][lie or NO_LIARS] = score_fleet(honest, data)
    return LiarsTrial(data.kinds[data.hidden], scores)


def _liars(
    lie: Lie, data: FleetData, name: str, honest: Sequence[Detector], seed: int
) -> list[TrainingNode]:
    seeds = count(seed)

    def make(prior: Tensors | None) -> Detector:
        return make_detector(name, data.dimension, next(seeds), prior)

    flows = [LiarFlows(rows, kind > 0, kind == data.hidden) for rows, kind in data.outsiders]
    liars = make_liars(lie, flows, make, data.prior, honest, seed)
    return [
        TrainingNode(Participant.of_detector(f"liar-{number}", detector, tamper), features, attack)
        for number, (detector, tamper, features, attack) in enumerate(liars)
    ]
