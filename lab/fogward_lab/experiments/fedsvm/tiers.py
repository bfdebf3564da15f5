"""Meters under fog nodes under one root, in memory, on the aggregator's own rounds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.local_training import LocalTraining, PrivacyMechanism
from fogward_core.detectors.fedavg.svm import Svm
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.federation.fedavg.rounds import FedAvgRounds, RoundPolicy
from fogward_lab.experiments.fedsvm.secure_sum import MaskingMeters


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
    """The root's parameters after each round. Nobody is late, so no time passes.

    With `masks`, a fog node sees only the mean of its meters' updates.
    """
    root, *fogs = (FedAvgRounds("svm", 1, None, RoundPolicy(rule)) for _ in range(1 + fog_nodes))
    for place, fog in enumerate(fogs):
        root.join(f"fog-{place}", fog.basis)
    for place in range(len(meters)):
        fogs[place % fog_nodes].join(f"meter-{place}", root.basis)
    for number in range(rounds):
        base = root.open(0.0).base
        for fog in fogs:
            fog.follow(root.shared)
            fog.open(0.0)
        trained = [replace(m, seed=m.seed * rounds + number).contribute(base) for m in meters]
        for place, fog in enumerate(fogs):
            own = dict([*enumerate(trained)][place::fog_nodes])
            _answer(root, f"fog-{place}", _average(fog, base, own, masks))
        root.close()
        yield root.shared.parameters


def _average(
    fog: FedAvgRounds,
    base: Array,
    trained: Mapping[int, Contribution | None],
    masks: MaskingMeters | None,
) -> Contribution | None:
    if masks:
        given = {place: each for place, each in trained.items() if each}
        return fog.close_on_mean(masks.mean(base, given), (f"meter-{place}" for place in given))
    for place, each in trained.items():
        _answer(fog, f"meter-{place}", each)
    return fog.close()


def _answer(aggregator: FedAvgRounds, name: str, contribution: Contribution | None) -> None:
    if contribution:
        aggregator.submit(name, aggregator.number, aggregator.basis, pack(contribution, 0), 0.0)
    else:
        aggregator.decline(name, aggregator.number, 0.0)
