"""Compares the Transformer's three forms with the baselines, and attacks and explains it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fogward_lab.datasets.loading import load, plain_or_gzipped
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.deep.transformer import Transformer
from fogward_lab.experiments.shared.cost import OnnxCost, measure_onnx
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import (
    ClassificationTask,
    make_baselines,
    shortened,
    split_parts,
)
from fogward_lab.experiments.transformer.stated_shape import StatedShapeResults, run_stated_shape
from fogward_lab.learning.explanations.attribution import (
    Attribution,
    explain_with_lime,
    explain_with_shap,
)
from fogward_lab.learning.fgsm import STRENGTHS, fgsm_accuracies
from fogward_lab.learning.protocol import Learner

OURS, LINEAR, ONE_LAYER = "transformer", "linear embedding", "one layer"
FORMS = OURS, "transformer-decoder", "transformer-encoder-decoder"
BASELINES = (
    *("boosting", "lstm", "rnn", "gru", "dnn", "knn", "decision-tree", "random-forest"),
    *("extra-trees", "naive-bayes", "voting"),
)
ABLATIONS = {LINEAR: {"bins": 1}, ONE_LAYER: {"layers": 1}}  # what each changes of the shape
ATTACKED_ROWS = 5000
_SMALL_BASELINES = "boosting", "lstm"
_ATTENDED_ROWS = 1000

# By the unit of a strength, then by learner and seed: the accuracy at each strength.
FgsmResults = dict[str, dict[str, list[dict[float, float]]]]


@dataclass(frozen=True, slots=True)
class TransformerAnalysis:
    """The explanations and the cost of the first seed's binary encoder."""

    shap: Attribution
    lime: Attribution
    attention: dict[str, dict[str, float]]  # each feature's mean share, for benign rows and attacks
    deployment: OnnxCost


@dataclass(frozen=True, slots=True)
class TransformerResults:
    """The results on each task, and the accuracies under FGSM."""

    tasks: dict[str, ClassificationTask]
    analysis: TransformerAnalysis
    fgsm: FgsmResults
    stated_shape: StatedShapeResults


def read_tables(data: Path, small: bool) -> list[Table]:
    """KDDTrain+, KDDTest+ and IoTID20."""
    options = Options(sample=0.05 if small else 1)
    train, test = (
        load("nsl-kdd", plain_or_gzipped(data / "nsl-kdd" / name), options=options)
        for name in ("KDDTrain+.txt", "KDDTest+.txt")
    )
    return [train, test, load("iotid20", data / "iotid20")]


def run_transformer(tables: list[Table], settings: ExperimentSettings) -> TransformerResults:
    kdd_train, kdd_test, iotid20 = tables
    tasks = {
        "binary": ClassificationTask("NSL-KDD, binary"),
        "binary_official": ClassificationTask("KDDTest+, binary"),
        "five": ClassificationTask("NSL-KDD, five classes", multiclass=True),
        "five_official": ClassificationTask("KDDTest+, five classes", multiclass=True),
        "iotid20": ClassificationTask("IoTID20 sample, binary"),
    }
    fgsm: FgsmResults = {}
    small = settings.small
    for seed in range(settings.seeds):
        for key, table in {"binary": kdd_train, "five": kdd_train, "iotid20": iotid20}.items():
            parts = split_parts(table, seed, small)
            ours = _transformers(small, ablated=key == "binary")
            baselines = make_baselines(_SMALL_BASELINES if small else BASELINES, small)
            for name, learner in (ours | baselines).items():
                tasks[key].train_and_score(name, learner, parts, seed, settings)
                if official := tasks.get(f"{key}_official"):
                    official.score(name, learner, [*parts[:2], kdd_test])
                if key == "binary" and name in (OURS, LINEAR, "lstm"):
                    _attack(name, learner, parts, fgsm)
            if key == "binary" and seed == 0:
                analysis = _analyse(ours[OURS], parts, small)
    return TransformerResults(
        tasks, analysis, fgsm, run_stated_shape(kdd_train, kdd_test, settings)
    )


def _transformers(small: bool, ablated: bool) -> dict[str, Transformer]:
    ours = {name: _transformer(name, small) for name in FORMS}
    if ablated:
        ours |= {name: _transformer(OURS, small, **change) for name, change in ABLATIONS.items()}
    return ours


def _transformer(name: str, small: bool, **changes: int) -> Transformer:
    learner = Transformer(f"{name}-small" if small else name)
    learner.shape = replace(learner.shape, **changes)
    if small:
        learner.schedule = shortened(learner.schedule)
    return learner


def _attack(name: str, learner: Learner, parts: list[Table], fgsm: FgsmResults) -> None:
    training, test = learner.preprocessing(parts[0]), parts[2].head(ATTACKED_ROWS)
    units = {"standard deviation": training.std(axis=0), "range": np.ptp(training, axis=0)}
    for title, unit in units.items():
        accuracies = fgsm_accuracies(learner, test, (0.0, *STRENGTHS), unit)
        fgsm.setdefault(title, {}).setdefault(name, []).append(accuracies)


def _analyse(learner: Transformer, parts: list[Table], small: bool) -> TransformerAnalysis:
    training, _, test = parts
    some = test.head(_ATTENDED_ROWS)  # a random sample, as the parts are shuffled
    shares = learner.attention(learner.preprocessing(some))
    attention = {
        side: dict(zip(learner.token_names(), shares[rows].mean(0).tolist(), strict=True))
        for side, rows in {"benign": ~some.attack, "attack": some.attack}.items()
    }
    rows, background = (2, 2) if small else (20, 10)
    return TransformerAnalysis(
        explain_with_shap(learner, training, test, rows=rows, background=background),
        explain_with_lime(learner, training, test, rows=rows),
        attention,
        measure_onnx(learner, test),
    )
