"""A trained learner's figures on rows that it has not seen. All shares are fractions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.errors import InputError
from fogward_generator.scoring import curve_areas
from fogward_lab.datasets.table import Table
from fogward_lab.learning.classes import BINARY, targets
from fogward_lab.learning.protocol import Learner

TIMED_ROWS = 50


class Classifier(Protocol):
    """A trained model that takes preprocessed rows, as a fitted `Learner` does."""

    name: str
    classes: tuple[str, ...]

    def probabilities(self, features: Array) -> Floats: ...


@dataclass(frozen=True, slots=True)
class PerClassMetrics:
    """The test rows of one class, and how well a learner found them."""

    rows: int
    precision: float
    recall: float
    f1: float

    @property
    def shares(self) -> tuple[float, float, float]:
        return self.precision, self.recall, self.f1


@dataclass(frozen=True, slots=True)
class ClassifierMetrics:
    """A learner's scores on one set of test rows.

    With two classes, precision, recall and F1 are the attack's. With more they are means over the
    classes that have test rows, each counting the same. The false positive rate and the two areas
    are always of benign against any attack.
    """

    accuracy: float
    precision: float
    recall: float
    f1: float
    false_positive_rate: float | None  # None without a benign row
    auroc: float | None  # None unless there are both benign and attack rows
    aupr: float | None
    mcc: float
    per_class: dict[str, PerClassMetrics]
    confusion: list[list[int]]  # the truth by row and the verdict by column, as in `per_class`
    latency_ms: float | None = None  # of processor time: the median for one preprocessed flow alone
    batch_latency_ms: float | None = None  # for each flow, with the whole test part at once
    size_bytes: int | None = None


def measure(learner: Learner, test: Table) -> tuple[ClassifierMetrics, Floats]:
    """Scores and times a fitted learner. It also returns the probabilities behind the figures."""
    features = learner.preprocessing(test)
    probabilities, batch_ms = _timed(learner, features)
    figures = replace(
        score_predictions(learner, test, probabilities),
        latency_ms=_latency(learner, features),
        batch_latency_ms=batch_ms / len(test),
        size_bytes=learner.size_bytes(),
    )
    return figures, probabilities


def with_latency(figures: ClassifierMetrics, model: Classifier, rows: Array) -> ClassifierMetrics:
    """The figures, with the time that the model takes on these preprocessed rows."""
    batch_ms = _timed(model, rows)[1] / len(rows)
    return replace(figures, latency_ms=_latency(model, rows), batch_latency_ms=batch_ms)


def score_predictions(learner: Learner, rows: Table, probabilities: Floats) -> ClassifierMetrics:
    """Scores a learner's probabilities. It always misses a family that its training rows lack."""
    classes = learner.classes
    if classes != BINARY:
        classes += tuple(sorted(set(rows.families[rows.attack]) - set(classes[1:])))
    return metrics_of(targets(rows, classes), probabilities, classes)


def metrics_of(truth: Ints, probabilities: Floats, classes: Sequence[str]) -> ClassifierMetrics:
    """Scores probabilities against `truth`, which indexes `classes`. The first class is benign."""
    count = len(classes)
    cells = truth * count + probabilities.argmax(axis=1)
    confusion = np.bincount(cells, minlength=count**2).reshape(count, count)
    right, rows, named = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    per_class = per_class_metrics(confusion, classes)
    shares = np.array([each.shares for each in per_class.values()])
    precision, recall, f1 = (shares[1] if count == 2 else shares[rows > 0].mean(axis=0)).tolist()
    auroc, aupr = curve_areas(attack_scores(probabilities), truth > 0)
    return ClassifierMetrics(
        accuracy=float(right.sum() / len(truth)),
        precision=precision,
        recall=recall,
        f1=f1,
        false_positive_rate=float((rows[0] - right[0]) / rows[0]) if rows[0] else None,
        auroc=auroc,
        aupr=aupr,
        mcc=_mcc(right, rows / len(truth), named / len(truth), len(truth)),
        per_class=per_class,
        confusion=confusion.tolist(),
    )


def per_class_metrics(confusion: Array, classes: Sequence[str]) -> dict[str, PerClassMetrics]:
    """Each class's figures from a confusion matrix. A share of no rows is 0."""
    right, rows, named = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    shares = right / named.clip(1), right / rows.clip(1), 2 * right / (rows + named).clip(1)
    columns = zip(classes, rows.tolist(), *(each.tolist() for each in shares), strict=True)
    return {name: PerClassMetrics(*values) for name, *values in columns}


def attack_scores(probabilities: Floats) -> Floats:
    """Each row's probability of any attack. Unlike 1 - P(benign), it keeps tiny scores apart."""
    scores: Floats = probabilities[:, 1:].sum(axis=1)
    return scores


def _mcc(right: Array, true_shares: Floats, named_shares: Floats, rows: int) -> float:
    """Matthews correlation, in Gorodkin's form for any number of classes."""
    spread = np.sqrt((1 - true_shares @ true_shares) * (1 - named_shares @ named_shares))
    return float((right.sum() / rows - true_shares @ named_shares) / spread) if spread else 0.0


def _latency(model: Classifier, features: Array) -> float:
    return float(np.median([_timed(model, row[None])[1] for row in features[:TIMED_ROWS]]))


def _timed(learner: Classifier, features: Array) -> tuple[Floats, float]:
    start = time.process_time()
    probabilities = np.asarray(learner.probabilities(features), float)
    milliseconds = 1000 * (time.process_time() - start)
    wanted = len(features), len(learner.classes)
    if probabilities.shape != wanted:
        raise InputError(
            f"{learner.name} gave probabilities of the shape {probabilities.shape}, not {wanted}"
        )
    if not np.isfinite(probabilities).all():
        raise InputError(f"{learner.name} gave NaN or an infinity as a probability")
    return probabilities, milliseconds
