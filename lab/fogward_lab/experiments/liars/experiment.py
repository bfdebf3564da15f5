"""Six honest nodes, with and without two that hold the fleet's key and lie."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.detectors.registry import make_detector
from fogward_core.detectors.trust import PREFIX
from fogward_lab.experiments.fleet.partitions import FleetData
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    TrainingNode,
    honest_nodes,
    score_fleet,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed
from fogward_lab.simulator.stations import Participant, Tamper

CLAIM_FACTOR = 1000  # of a scaled-up liar's labels
STEP_FACTOR = 20  # of its update
NOISE_RADII = 3

HONEST, LIARS = 6, 2
ROUNDS = 16
DETECTORS = ("pooled", *MODELS)
NO_LIARS = "no liars"

LiarsTrial = dict[str, dict[str, FleetScores]]  # by detector, and then by lie


class Lie(StrEnum):
    """The ways in which a node poisons what it shares."""

    FLIPPED = "flipped labels"
    BENIGN = "everything benign"
    ATTACK = "everything an attack"
    SCALED = "flipped and scaled up"
    NOISE = "noise"
    HIDDEN = "one attack hidden"


def make_liar(
    lie: Lie,
    number: int,
    data: FleetData,
    victim: Detector,
    seed: int,
    make: Callable[[int, Tensors | None], Detector] | None = None,
) -> TrainingNode:
    """A lying node. No validation flows bind it, and it trains from the average of `victim`.

    `make` gives its detector from a seed and a prior, where the registry does not know the name.
    """
    random, (features, kind) = np.random.default_rng([seed, number]), data.outsiders[number]
    labels = {
        Lie.FLIPPED: kind == 0,
        Lie.BENIGN: np.zeros(len(kind), bool),
        Lie.ATTACK: np.ones(len(kind), bool),
        Lie.SCALED: kind == 0,
        Lie.NOISE: random.random(len(kind)) < 0.5,
        Lie.HIDDEN: (kind > 0) & (kind != data.hidden),
    }[lie]
    if lie is Lie.NOISE:
        features = random.random(features.shape)
    whole = data.prior or {}
    prior = {name: each for name, each in whole.items() if not name.startswith(PREFIX)} or None
    detector = (make or partial(make_detector, victim.name, data.dimension))(seed + number, prior)
    tamper: Tamper | None = _inflate if lie is Lie.SCALED else None
    if isinstance(detector, AveragesParameters) and isinstance(victim, AveragesParameters):
        tamper = partial(_forge, lie, detector, victim, random)
    participant = Participant.of_detector(f"liar-{number}", detector, tamper)
    return TrainingNode(participant, features, labels)


def _inflate(summary: Tensors) -> Tensors:
    return {name: each * CLAIM_FACTOR for name, each in summary.items()}


def _forge(
    lie: Lie,
    own: AveragesParameters,
    victim: AveragesParameters,
    random: np.random.Generator,
    _: Tensors,
) -> Tensors:
    base, samples = victim.shared, own.samples
    if lie is Lie.NOISE:
        radius = own.model.radius if own.model.radius < np.inf else float(np.linalg.norm(base)) or 1
        step = random.normal(0, NOISE_RADII * radius / len(base) ** 0.5, len(base))
    else:
        step = own.local_training().train(base) - base
    if lie is Lie.SCALED:
        step, samples = step * STEP_FACTOR, samples * CLAIM_FACTOR
    return pack(Contribution((base + step).astype(np.float32), samples), victim.era)


def run_liars(
    traffic: FleetTraffic, detectors: Sequence[str], seeds: Sequence[int]
) -> list[LiarsTrial]:
    return for_each_seed(partial(_trial, traffic, detectors), seeds)


def _trial(traffic: FleetTraffic, detectors: Sequence[str], seed: int) -> LiarsTrial:
    data = traffic.partition(seed, HONEST, LIARS)

    def run(name: str, lie: Lie | None) -> FleetScores:
        honest = honest_nodes(data, name, seed)
        victim = honest[-1].participant.detector
        liars = [make_liar(lie, each, data, victim, seed) for each in range(LIARS)] if lie else []
        train_with_gossip(honest, liars, ROUNDS, seed)
        return score_fleet(honest, data)

    return {name: {lie or NO_LIARS: run(name, lie) for lie in (None, *Lie)} for name in detectors}
