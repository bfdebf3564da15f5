"""Eight nodes that each meet other attacks: alone, sharing in each way, and as one model."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.pooled.detector import MAX_TOTAL_WEIGHT, Pooled
from fogward_core.detectors.protocols import AveragesParameters
from fogward_core.detectors.registry import make_detector
from fogward_lab.experiments.federation.partitions import Curriculum, joined
from fogward_lab.experiments.federation.training import Marks, Pupil, apart, mark, together
from fogward_lab.experiments.federation.trials import Traffic, for_each_seed
from fogward_lab.report.table import Table, per_cent

NODES = 8
ROUNDS = 30
DETECTORS = ("fhats", "pooled", *MODELS)

Trial = dict[str, Marks]  # by arrangement


def run_fleet(traffic: Traffic, detectors: Sequence[str], seeds: Sequence[int]) -> list[Trial]:
    return for_each_seed(partial(_trial, traffic, detectors), seeds)


def fleet_tables(title: str, trials: Sequence[Trial]) -> Iterator[Table]:
    runs = {name: [trial[name] for trial in trials] for name in trials[0]}
    measures = "accuracy", "worst_accuracy", "false_alarms"
    yield Table(
        title,
        ("", "Accuracy", "Worst node", "False alarms"),
        [
            (name, *(per_cent([getattr(each, key) for each in marks], 1) for key in measures))
            for name, marks in runs.items()
        ],
        f"Per cent: mean and standard deviation over {len(trials)} seeds, after {ROUNDS} rounds. "
        "`central` is one pooled model with all the labels, and `alone` is pooled without gossip.",
    )

    def recall(kind: str, marks: list[Marks]) -> str:
        return f"{100 * np.mean([each.recall[kind] for each in marks if kind in each.recall]):.0f}"

    kinds = dict.fromkeys(kind for marks in runs["central"] for kind in marks.recall)
    yield Table(
        "Recall by attack, each of which one node has met",
        ("", *runs),
        [(kind, *(recall(kind, marks) for marks in runs.values())) for kind in kinds],
        "Per cent: mean over the nodes and seeds.",
    )


def _trial(traffic: Traffic, detectors: Sequence[str], seed: int) -> Trial:
    curriculum = traffic.curriculum(seed, NODES)
    alone, central = _pupils(curriculum, "pooled", seed), [_central(curriculum, seed)]
    apart([*alone, *central])
    found = {"central": mark(central, curriculum), "alone": mark(alone, curriculum)}
    for name in detectors:
        for rule in AggregationRule if name in MODELS else [None]:
            pupils = _pupils(curriculum, name, seed, rule)
            together(pupils, [], ROUNDS, seed)
            found[f"{name} {rule}" if rule else name] = mark(pupils, curriculum)
    return found


def _pupils(
    curriculum: Curriculum, name: str, seed: int, rule: AggregationRule | None = None
) -> list[Pupil]:
    pupils = []
    for number, flows in enumerate(curriculum.nodes):
        detector = make_detector(name, curriculum.dimension, seed + 1000 * number, curriculum.prior)
        if rule and isinstance(detector, AveragesParameters):
            detector.rule = rule
        pupils.append(Pupil.honest(number, detector, flows))
    return pupils


def _central(curriculum: Curriculum, seed: int) -> Pupil:
    """Its own labels may weigh as much as a whole fleet's."""
    flows = joined(curriculum.nodes)
    shuffled = flows.pick(np.random.default_rng(seed).permutation(len(flows.kind)))
    return Pupil.honest(
        0, Pooled(curriculum.dimension, curriculum.prior, MAX_TOTAL_WEIGHT), shuffled
    )
