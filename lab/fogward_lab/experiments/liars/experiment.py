"""Six honest nodes, with and without two that lie."""

from collections.abc import Sequence
from functools import partial

from fogward_core.detectors.fedavg.detector import MODELS
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    honest_nodes,
    score_fleet,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed
from fogward_lab.experiments.liars.lies import Lie, make_liar

HONEST, LIARS = 6, 2
ROUNDS = 16
DETECTORS = ("pooled", *MODELS)
NO_LIARS = "no liars"

LiarsTrial = dict[str, dict[str, FleetScores]]  # by detector, and then by lie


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
