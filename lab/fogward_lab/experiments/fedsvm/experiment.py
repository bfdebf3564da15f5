"""The federated SVM paper's set-up, with and without differential privacy.

The paper is "A fog-edge-enabled intrusion detection system for smart grids". Every setting here was
chosen on the validation part, with seeds from 1000.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from fogward_agent.learning.privacy.budget import PrivacyBudget
from fogward_agent.learning.privacy.mechanism import PrivateSteps, StepParameters
from fogward_core.arrays import Array, Ints, Mask
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, AggregationRule
from fogward_core.detectors.fedavg.svm import Svm
from fogward_lab.datasets.loading import load, plain_or_gzipped
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.fedsvm import shared_noise
from fogward_lab.experiments.fedsvm.secure_sum import MaskingMeters
from fogward_lab.experiments.fedsvm.tiers import federate, meter
from fogward_lab.preprocessing import Preprocessing, balanced, split

SHARES = 0.7, 0.1, 0.2  # training, test, validation
RULES = tuple(dict.fromkeys((AggregationRule.MEAN, DEFAULT_RULE)))
FIRST_VALIDATION_SEED = 1000
MAX_ROWS = 150_000  # of a larger set a sample is drawn, as each row takes 2 KB here
FEATURE_GAIN = 2  # features in [0, 1] lie too close together for the kernel's width


@dataclass(frozen=True, slots=True)
class FedSvmSetup:
    """A data set, the hierarchy that trains on it, and the settings for private training."""

    name: str
    path: str  # under the data folder
    official_test: str | None
    papers_accuracy: float
    step: StepParameters
    private_rounds: Mapping[float, int]  # by ε: the less there is, the fewer parts it is worth
    shared_rate: float  # under shared noise: a planned rate over the planned number of rows
    rounds: int = 10
    meters: int = 50
    fog_nodes: int = 5


SETUPS = (
    FedSvmSetup(
        "nsl-kdd",
        "nsl-kdd/KDDTrain+.txt",
        "nsl-kdd/KDDTest+.txt",
        0.982,
        StepParameters(clip=20.0, rate=40.0, max_noise=20.0),
        {10.0: 5, 3.0: 3, 1.0: 2, 0.3: 1, 0.1: 1},
        30 / 90_000,
    ),
    FedSvmSetup(
        "cicids2017",
        "cicids2017",
        None,
        0.944,
        StepParameters(clip=20.0, rate=40.0, max_noise=20.0, attack_weight=2.0),
        {10.0: 3, 3.0: 1, 1.0: 1, 0.3: 1, 0.1: 1},
        10 / 8400,
    ),
)


class Safeguard(StrEnum):
    """What hides a meter's rows from the aggregators."""

    NONE = "none"
    MASKS = "masks"  # secure aggregation
    OWN_NOISE = "own noise"  # Laplace noise on each update, as an agent adds it
    SHARED_NOISE = "shared noise"  # Gaussian noise on the secure sum


_Variant = tuple[float | None, int, AggregationRule, Safeguard]  # as in VariantResult
_TestSets = Sequence[tuple[Array, Mask]]


@dataclass(frozen=True, slots=True)
class SeedStatistics:
    """One figure over the seeds."""

    mean: float
    deviation: float  # the sample's standard deviation; 0 for one seed
    by_seed: list[float]

    @classmethod
    def of(cls, values: list[float]) -> "SeedStatistics":
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
        return cls(float(np.mean(values)), deviation, values)


@dataclass(frozen=True, slots=True)
class VariantResult:
    """The figures of one way to train."""

    epsilon: float | None
    rounds: int
    rule: AggregationRule
    protection: Safeguard
    figures: dict[str, SeedStatistics]  # accuracy, recall, false_alarms and maybe official_accuracy
    accuracy_by_round: list[float]  # the mean over the seeds


@dataclass(frozen=True, slots=True)
class FedSvmResults:
    """The results of every variant on one data set."""

    setup: FedSvmSetup
    rows: int  # that were used
    rows_read: int
    benign_share: float  # the accuracy of a model that flags nothing
    part: str
    seeds: list[int]
    outcomes: list[VariantResult]


def read_tables(setup: FedSvmSetup, folder: Path) -> list[Table]:
    """The rows to split, then the official test set if there is one."""
    paths = filter(None, (setup.path, setup.official_test))
    return [load(setup.name, plain_or_gzipped(folder / path)) for path in paths]


def run_fedsvm(
    setup: FedSvmSetup, tables: Sequence[Table], seed_count: int, validation: bool = False
) -> FedSvmResults:
    """Trains and scores every variant for each seed. With `validation`, no test row is scored."""
    table, *official = tables
    if (rows_read := len(table)) > MAX_ROWS:
        [table] = split(table, (MAX_ROWS / rows_read,), 0)
    seeds = [number + validation * FIRST_VALIDATION_SEED for number in range(seed_count)]
    runs: dict[_Variant, list[list[dict[str, float]]]] = defaultdict(list)  # by seed and round
    for seed in seeds:
        training, test, held_out = split(table, SHARES, seed)
        scored = [held_out] if validation else [test, *official]
        # Dealt out in the order of their classes, every meter's rows have the same mix.
        order = training.classes.argsort(kind="stable")
        shards = [order[number :: setup.meters] for number in range(setup.meters)]
        for variant, by_round in (
            *_as_agents_train(setup, training, shards, scored, seed),
            *_with_shared_noise(setup, training, shards, scored, public=held_out),
        ):
            runs[variant].append(by_round)
    outcomes = [_summed_up(variant, by_seed) for variant, by_seed in runs.items()]
    part, benign_share = "validation" if validation else "test", float(np.mean(~table.attack))
    return FedSvmResults(setup, len(table), rows_read, benign_share, part, seeds, outcomes)


def _summed_up(variant: _Variant, by_seed: list[list[dict[str, float]]]) -> VariantResult:
    last = [by_round[-1] for by_round in by_seed]
    figures = {name: SeedStatistics.of([each[name] for each in last]) for name in last[0]}
    accuracies = [[scores["accuracy"] for scores in by_round] for by_round in by_seed]
    return VariantResult(*variant, figures, np.mean(accuracies, axis=0).tolist())


def _as_agents_train(
    setup: FedSvmSetup, training: Table, shards: Sequence[Ints], scored: Sequence[Table], seed: int
) -> Iterator[tuple[_Variant, list[dict[str, float]]]]:
    preprocessing = Preprocessing(training)
    svm = Svm(len(preprocessing.names))
    test_sets = [(svm.mapped(FEATURE_GAIN * preprocessing(each)), each.attack) for each in scored]
    features = FEATURE_GAIN * preprocessing(training)
    seeds = range(seed * setup.meters, (seed + 1) * setup.meters)

    meters = []
    for rows, its_seed in zip(shards, seeds, strict=True):
        even, attack = balanced(features[rows], training.attack[rows], its_seed)
        meters.append(meter(svm.mapped(even), attack, its_seed))
    for rule in RULES:
        models = federate(meters, setup.fog_nodes, rule, setup.rounds)
        yield (None, setup.rounds, rule, Safeguard.NONE), _by_round(models, test_sets)
    rule, masks = AggregationRule.MEAN, MaskingMeters(setup.meters)
    models = federate(meters, setup.fog_nodes, rule, setup.rounds, masks)
    yield (None, setup.rounds, rule, Safeguard.MASKS), _by_round(models, test_sets)

    # SMOTE would copy one flow into several rows, where the noise pays for one.
    held = [(svm.mapped(features[rows]), training.attack[rows]) for rows in shards]
    for epsilon, rounds in setup.private_rounds.items():
        for rule in RULES:
            meters = []
            for mapped, attack in held:
                budget = PrivacyBudget(epsilon, rounds, new_labels=0)
                meters.append(meter(mapped, attack, seed, PrivateSteps(budget, setup.step)))
            models = federate(meters, setup.fog_nodes, rule, rounds)
            yield (epsilon, rounds, rule, Safeguard.OWN_NOISE), _by_round(models, test_sets)


def _with_shared_noise(
    setup: FedSvmSetup,
    training: Table,
    shards: Sequence[Ints],
    scored: Sequence[Table],
    public: Table,
) -> Iterator[tuple[_Variant, list[dict[str, float]]]]:
    """Nothing is fitted on the meters' rows but through the noisy sums."""
    if not setup.private_rounds:
        return
    preprocessing = Preprocessing(public)
    svm = Svm(len(preprocessing.names))
    project = shared_noise.PublicProjection(svm.mapped(FEATURE_GAIN * preprocessing(public)))

    def projected(rows: Table) -> tuple[Array, Mask]:
        return project(svm.mapped(FEATURE_GAIN * preprocessing(rows))), rows.attack

    (features, attack), test_sets = projected(training), list(map(projected, scored))
    meters = [(features[rows], attack[rows]) for rows in shards]
    for epsilon in setup.private_rounds:
        models = shared_noise.train_with_shared_noise(meters, epsilon, setup.shared_rate)
        variant = epsilon, shared_noise.ROUNDS, AggregationRule.MEAN, Safeguard.SHARED_NOISE
        yield variant, _by_round(models, test_sets)


def _by_round(models: Iterable[Array], test_sets: _TestSets) -> list[dict[str, float]]:
    return [_scores(each, test_sets) for each in models]


def _scores(parameters: Array, test_sets: _TestSets) -> dict[str, float]:
    (flagged, attack), *official = [
        (mapped @ parameters > Svm.limit_from, truth) for mapped, truth in test_sets
    ]
    scores = {
        "accuracy": float(np.mean(flagged == attack)),
        "recall": float(flagged[attack].mean()),
        "false_alarms": float(flagged[~attack].mean()),
    }
    if official:
        scores["official_accuracy"] = float(np.equal(*official[0]).mean())
    return scores
