"""Eight nodes that each meet other attacks: alone, sharing in each way, and as one model."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fogward_core.detectors.fedavg.aggregation_rules import Rule
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.pooled.detector import MOST_FROM_ALL, Pooled
from fogward_core.detectors.protocols import Averaging
from fogward_core.detectors.registry import make_detector
from fogward_lab.experiments.fleet.partitions import FleetData, joined
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    TrainingNode,
    score_fleet,
    train_alone,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed
from fogward_lab.report.table import ResultTable, per_cent

NODES = 8
ROUNDS = 30
DETECTORS = ("fhats", "pooled", *MODELS)

FleetTrial = dict[str, FleetScores]  # by arrangement


def run_fleet(
    traffic: FleetTraffic, detectors: Sequence[str], seeds: Sequence[int]
) -> list[FleetTrial]:
    return for_each_seed(partial(_trial, traffic, detectors), seeds)


def fleet_tables(title: str, trials: Sequence[FleetTrial]) -> Iterator[ResultTable]:
    runs = {name: [trial[name] for trial in trials] for name in trials[0]}
    measures = "accuracy", "worst_accuracy", "false_alarms"
    yield ResultTable(
        title,
        ("", "Accuracy", "Worst node", "False alarms"),
        [
            (name, *(per_cent([getattr(each, key) for each in scores], 1) for key in measures))
            for name, scores in runs.items()
        ],
        f"Per cent: mean and standard deviation over {len(trials)} seeds, after {ROUNDS} rounds. "
        "`central` is one pooled model with all the labels, and `alone` is pooled without gossip.",
    )

    def recall(kind: str, scores: list[FleetScores]) -> str:
        return f"{100 * np.mean([each.recall[kind] for each in scores if kind in each.recall]):.0f}"

    kinds = dict.fromkeys(kind for scores in runs["central"] for kind in scores.recall)
    yield ResultTable(
        "Recall by attack, each of which one node has met",
        ("", *runs),
        [(kind, *(recall(kind, scores) for scores in runs.values())) for kind in kinds],
        "Per cent: mean over the nodes and seeds.",
    )


def _trial(traffic: FleetTraffic, detectors: Sequence[str], seed: int) -> FleetTrial:
    data = traffic.partition(seed, NODES)
    alone, central = _nodes(data, "pooled", seed), [_central(data, seed)]
    train_alone([*alone, *central])
    found = {"central": score_fleet(central, data), "alone": score_fleet(alone, data)}
    for name in detectors:
        for rule in Rule if name in MODELS else [None]:
            nodes = _nodes(data, name, seed, rule)
            train_with_gossip(nodes, [], ROUNDS, seed)
            found[f"{name} {rule}" if rule else name] = score_fleet(nodes, data)
    return found


def _nodes(data: FleetData, name: str, seed: int, rule: Rule | None = None) -> list[TrainingNode]:
    nodes = []
    for number, flows in enumerate(data.nodes):
        detector = make_detector(name, data.dimension, seed + 1000 * number, data.prior)
        if rule and isinstance(detector, Averaging):
            detector.rule = rule
        nodes.append(TrainingNode.honest(number, detector, flows))
    return nodes


def _central(data: FleetData, seed: int) -> TrainingNode:
    """Its own labels may weigh as much as a whole fleet's."""
    flows = joined(data.nodes)
    shuffled = flows.pick(np.random.default_rng(seed).permutation(len(flows.kind)))
    return TrainingNode.honest(0, Pooled(data.dimension, data.prior, MOST_FROM_ALL), shuffled)
