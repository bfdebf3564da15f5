"""Meters under fog nodes under one root, in memory, on the aggregator's own rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fogward_core.arrays import Array, Mask, Tensors
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.local_training import LocalTraining, PrivacyMechanism
from fogward_core.detectors.fedavg.svm import Svm
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.federation.fedavg.rounds import FedAvgRounds, RoundPolicy
from fogward_lab.experiments.fedsvm.secure_sum import MaskingMeters, meter_name
from fogward_lab.simulator.aggregators import AggregatorTree


class MappedSvm(Svm):
    """An SVM for rows that `Svm.mapped` has mapped already, which halves a round's work."""

    def mapped(self, features: Array) -> Array:
        return features


def meter(
    mapped: Array, attack: Mask, seed: int, privacy: PrivacyMechanism | None = None
) -> LocalTraining:
    """One smart meter's training. It has no prior, and so nothing to rehearse."""
    rows = LabelledRows(mapped, attack, np.ones(len(attack)))
    nothing = LabelledRows(mapped[:0], attack[:0], np.ones(0))
    return LocalTraining(MappedSvm(1), rows, nothing, len(attack), seed, privacy)


def federate(
    meters: Sequence[LocalTraining],
    fog_nodes: int,
    rule: AggregationRule,
    rounds: int,
    masks: MaskingMeters | None = None,
) -> Iterator[Array]:
    """The root's parameters after each round.

    With `masks`, a fog node sees only the mean of its meters' updates.
    """
    root, *fogs = (FedAvgRounds("svm", 1, None, RoundPolicy(rule)) for _ in range(1 + fog_nodes))
    named = {meter_name(place): each for place, each in enumerate(meters)}
    tree = AggregatorTree([*named], root, fogs, masked_mean=masks.mean if masks else None)

    def train(name: str, base: Array, proximal: float) -> Tensors | None:
        own = named[name]
        trained = replace(own, seed=own.seed * rounds + root.number - 1).contribute(base, proximal)
        return pack(trained, 0) if trained else None

    for _ in range(rounds):
        tree.run_round(train)
        tree.hand_down()
        yield root.shared.parameters
