"""Eight nodes that each meet other attacks: alone, sharing in each way, and as one model."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np

from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.pooled.detector import MAX_TOTAL_WEIGHT, Pooled
from fogward_core.detectors.registry import POOLED
from fogward_lab.experiments.fleet.partitions import FleetData, joined
from fogward_lab.experiments.fleet.training import (
    FleetScores,
    TrainingNode,
    honest_nodes,
    score_flags,
    score_fleet,
    train_alone,
    train_with_gossip,
)
from fogward_lab.experiments.fleet.trials import FleetTraffic, for_each_seed

NODES = 8
ROUNDS = 30
DETECTORS = ("fhats", *POOLED, *MODELS)
RULES = AggregationRule.MEAN, AggregationRule.TRIMMED, AggregationRule.MEDIAN

FleetTrial = dict[str, FleetScores]  # by arrangement


def run_fleet(
    traffic: FleetTraffic, detectors: Sequence[str], seeds: Sequence[int]
) -> list[FleetTrial]:
    return for_each_seed(partial(_trial, traffic, detectors), seeds)


def _trial(traffic: FleetTraffic, detectors: Sequence[str], seed: int) -> FleetTrial:
    data = traffic.partition(seed, NODES)
    alone, central = honest_nodes(data, "pooled", seed), [_central(data, seed)]
    train_alone([*alone, *central])
    found = _ordinary_models(data, seed)
    found |= {"central": score_fleet(central, data), "alone": score_fleet(alone, data)}
    for name in detectors:
        for rule in RULES if name in MODELS else [None]:
            nodes = honest_nodes(data, name, seed, rule)
            train_with_gossip(nodes, [], ROUNDS, seed)
            found[f"{name} {rule}" if rule else name] = score_fleet(nodes, data)
    return found


def _ordinary_models(data: FleetData, seed: int) -> FleetTrial:
    if not find_spec("sklearn"):  # the generator's traffic needs no extra
        return {}
    from fogward_lab.experiments.fleet.central import central_flags

    flags = central_flags(data, seed)
    return {f"central {name}": score_flags(flagged[None], data) for name, flagged in flags}


def _central(data: FleetData, seed: int) -> TrainingNode:
    """One node with all the labels, which may weigh as much as a whole fleet's."""
    flows = joined(data.nodes)
    shuffled = flows.pick(np.random.default_rng(seed).permutation(len(flows.kind)))
    return TrainingNode.honest(0, Pooled(data.dimension, data.prior, MAX_TOTAL_WEIGHT), shuffled)
