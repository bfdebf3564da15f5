"""`fogward experiment transformer`: the three forms and their rivals, attacked and explained."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fogward_lab.datasets.loading import load, plain_or_packed
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.deep.contest import Task, parts_of, rivals, shortened
from fogward_lab.deep.deployment import Deployment, deployment_of
from fogward_lab.deep.fgsm import STRENGTHS, fgsm_accuracies
from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.transformer import Transformer
from fogward_lab.experiments.settings import Settings
from fogward_lab.learning.explanations.attribution import Attribution
from fogward_lab.learning.explanations.methods import by_lime, by_shap
from fogward_lab.learning.protocol import Learner

OURS, LINEAR, ONE_LAYER = "transformer", "linear embedding", "one layer"
FORMS = OURS, "transformer-decoder", "transformer-encoder-decoder"
RIVALS = (
    *("boosting", "lstm", "rnn", "gru", "dnn", "knn", "decision-tree", "random-forest"),
    *("extra-trees", "naive-bayes", "voting"),
)
ABLATIONS = {LINEAR: {"bins": 1}, ONE_LAYER: {"layers": 1}}  # what each changes of the shape
BASELINE_EPOCHS = 6
ATTACKED_ROWS = 5000
_SMALL_RIVALS = "boosting", "lstm"
_ATTENDED_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Tables:
    kdd_train: Table
    kdd_test: Table
    iotid20: Table


@dataclass(frozen=True, slots=True)
class Insight:
    """Of the first seed's binary encoder."""

    shap: Attribution
    lime: Attribution
    attention: dict[str, dict[str, float]]  # each feature's mean share, for benign rows and attacks
    deployment: Deployment
    stated_parameters: int  # that the paper's stated shape has on these features


@dataclass(slots=True)
class Findings:
    tasks: dict[str, Task]
    insight: Insight | None = None
    # By the unit of a strength, then by learner and seed.
    fgsm: dict[str, dict[str, list[dict[float, float]]]] = field(default_factory=dict)


def read_tables(data: Path, small: bool) -> Tables:
    options = Options(sample=0.05 if small else 1)
    train, test = (
        load("nsl-kdd", plain_or_packed(data / "nsl-kdd" / name), options=options)
        for name in ("KDDTrain+.txt", "KDDTest+.txt")
    )
    return Tables(train, test, load("iotid20", data / "iotid20"))


def run_transformer(tables: Tables, settings: Settings) -> Findings:
    findings = Findings(
        {
            "binary": Task("NSL-KDD, binary", False),
            "binary_official": Task("KDDTest+, binary", False),
            "five": Task("NSL-KDD, five classes", True),
            "five_official": Task("KDDTest+, five classes", True),
            "iotid20": Task("IoTID20 sample, binary", False),
        }
    )
    tasks, small = findings.tasks, settings.small
    for seed in range(settings.seeds):
        parts = parts_of(tables.kdd_train, seed, small)
        for key in "binary", "five":
            for name, learner in _learners(small, ablated=key == "binary").items():
                tasks[key].contend(name, learner, parts, seed, settings)
                tasks[f"{key}_official"].score(name, learner, [*parts[:2], tables.kdd_test])
                if key == "binary" and name in (OURS, LINEAR, "lstm"):
                    _attack(name, learner, parts, findings)
                if isinstance(learner, Transformer) and findings.insight is None:
                    findings.insight = _insight(learner, parts, small)
        parts = parts_of(tables.iotid20, seed, small)
        for name, learner in _learners(small, ablated=False).items():
            tasks["iotid20"].contend(name, learner, parts, seed, settings)
    return findings


def _learners(small: bool, ablated: bool) -> dict[str, Learner]:
    ours = {name: _transformer(name, small) for name in FORMS}
    if ablated:
        ours |= {name: _transformer(OURS, small, **change) for name, change in ABLATIONS.items()}
    return ours | rivals(_SMALL_RIVALS if small else RIVALS, BASELINE_EPOCHS, small)


def _transformer(name: str, small: bool, **changes: int) -> Learner:
    learner = Transformer(f"{name}-small" if small else name)
    learner.shape = replace(learner.shape, **changes)
    if small:
        learner.schedule = shortened(learner.schedule)
    return learner


def _attack(name: str, learner: Learner, parts: list[Table], findings: Findings) -> None:
    assert isinstance(learner, DeepLearner)
    training, test = learner.preprocessing(parts[0]), _first(parts[2], ATTACKED_ROWS)
    units = {"standard deviation": training.std(axis=0), "range": np.ptp(training, axis=0)}
    for title, unit in units.items():
        accuracies = fgsm_accuracies(learner, test, (0.0, *STRENGTHS), unit)
        findings.fgsm.setdefault(title, {}).setdefault(name, []).append(accuracies)


def _insight(learner: Transformer, parts: list[Table], small: bool) -> Insight:
    training, _, test = parts
    some = _first(test, _ATTENDED_ROWS)
    shares = learner.attention(learner.preprocessing(some))
    attention = {
        side: dict(zip(learner.layout.features, shares[rows].mean(0).tolist(), strict=True))
        for side, rows in {"benign": ~some.attack, "attack": some.attack}.items()
    }
    rows, background = (2, 2) if small else (20, 10)
    return Insight(
        by_shap(learner, training, test, rows=rows, background=background),
        by_lime(learner, training, test, rows=rows),
        attention,
        deployment_of(learner, test),
        _stated_parameters(_first(training, _ATTENDED_ROWS)),
    )


def _stated_parameters(rows: Table) -> int:
    """One step of training on a few rows is enough to build the network."""
    stated = Transformer("transformer-paper")
    stated.schedule = replace(stated.schedule, epochs=1, rows=(1, 1))
    return stated.fit(rows, _first(rows, 0)).parameter_count()


def _first(table: Table, rows: int) -> Table:
    """The parts are shuffled, so these are a random sample."""
    return table[np.arange(min(len(table), rows))]
