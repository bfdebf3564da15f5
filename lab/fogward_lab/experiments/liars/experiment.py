"""Six honest nodes, with and without two that lie."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.registry import make_detector
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    TrainingNode,
    score_fleet,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed
from fogward_lab.experiments.liars.lies import Lie, make_liar
from fogward_lab.report.table import ResultTable, per_cent

HONEST, LIARS = 6, 2
ROUNDS = 16
DETECTORS = ("pooled", *MODELS)
NO_LIARS = "no liars"

LiarsTrial = dict[str, dict[str, FleetScores]]  # by detector, and then by lie


def run_liars(
    traffic: FleetTraffic, detectors: Sequence[str], seeds: Sequence[int]
) -> list[LiarsTrial]:
    return for_each_seed(partial(_trial, traffic, detectors), seeds)


def liars_table(title: str, trials: Sequence[LiarsTrial]) -> ResultTable:
    rows = []
    for detector, lies in trials[0].items():
        without = np.array([trial[detector][NO_LIARS].accuracy for trial in trials])
        for lie in lies:
            scores = [trial[detector][lie] for trial in trials]
            accuracy = np.array([each.accuracy for each in scores])
            trust = zip(*(_trust_given(each) for each in scores), strict=True)
            rows.append(
                (
                    detector if lie == NO_LIARS else "",
                    lie,
                    per_cent(accuracy, 1),
                    "" if lie == NO_LIARS else f"{100 * (accuracy - without).min():+.1f}",
                    *("" if None in given else f"{np.mean(given):.2f}" for given in trust),
                )
            )
    return ResultTable(
        title,
        ("", "Lie", "Accuracy", "Worst seed", "Honest", "Unusual", "Liars"),
        rows,
        f"Accuracy of the {HONEST} honest nodes after {ROUNDS} rounds, in per cent: mean and "
        f"standard deviation over {len(trials)} seeds. Then the worst seed's change against the "
        "run without liars, and the mean trust given to honest nodes, to the one among them whose "
        "traffic is unusual, and to the liars.",
    )


def _trust_given(scores: FleetScores) -> tuple[float | None, ...]:
    return scores.trust_in_honest, scores.trust_in_unusual, scores.trust_in_liars


def _trial(traffic: FleetTraffic, detectors: Sequence[str], seed: int) -> LiarsTrial:
    data = traffic.partition(seed, HONEST, LIARS)

    def run(name: str, lie: Lie | None) -> FleetScores:
        make = partial(make_detector, name, data.dimension, prior=data.prior)
        honest = [
            TrainingNode.honest(number, make(seed + 1000 * number), flows)
            for number, flows in enumerate(data.nodes)
        ]
        victim = honest[-1].participant.detector
        liars = [make_liar(lie, each, data, victim, seed) for each in range(LIARS)] if lie else []
        train_with_gossip(honest, liars, ROUNDS, seed)
        return score_fleet(honest, data)

    return {name: {lie or NO_LIARS: run(name, lie) for lie in (None, *Lie)} for name in detectors}
