"""Trains and scores one learner over all its trials."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_lab.learning.metrics import (
    ClassifierMetrics,
    PerClassMetrics,
    measure,
    per_class_metrics,
    score_predictions,
)
from fogward_lab.learning.protocol import Learner, Progress, no_progress
from fogward_lab.learning.trials import Trial, Trials

_NUMBERS = [
    each.name for each in fields(ClassifierMetrics) if each.name not in ("per_class", "confusion")
]


@dataclass(frozen=True, slots=True, eq=False)
class RunScores:
    """A detector's figures on each trial.

    `mean("mcc")` gives one figure over the trials, and `findings()` all that `--json` prints.
    """

    name: str
    runs: list[ClassifierMetrics]
    # Means over the runs, and None for a model file:
    training_seconds: float | None  # of processor time
    validation_mcc: float | None  # by which to choose a detector and leave the test rows out of it

    def values(self, figure: str) -> list[float]:
        """A figure from each of the runs that have it."""
        return [value for run in self.runs if (value := getattr(run, figure)) is not None]

    def mean(self, figure: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(figure)) else None

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.per_class))

    @property
    def confusion(self) -> Array:
        """The confusion matrix, added up over runs that may have met different classes."""
        classes = self.classes
        total = np.zeros((len(classes), len(classes)), int)
        for run in self.runs:
            places = [classes.index(name) for name in run.per_class]
            total[np.ix_(places, places)] += run.confusion
        return total

    @property
    def per_class(self) -> dict[str, PerClassMetrics]:
        return per_class_metrics(self.confusion, self.classes)

    def findings(self) -> dict[str, object]:
        """The figures as `--json` prints them."""
        return {
            "detector": self.name,
            **{figure: self.mean(figure) for figure in _NUMBERS},
            "training_seconds": self.training_seconds,
            "validation_mcc": self.validation_mcc,
            "deviation": {
                figure: float(np.std(values)) if (values := self.values(figure)) else None
                for figure in _NUMBERS
            },
            "per_class": {name: asdict(each) for name, each in self.per_class.items()},
            "confusion": self.confusion.tolist(),
            "runs": [{figure: getattr(run, figure) for figure in _NUMBERS} for run in self.runs],
        }


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation(RunScores):
    """A learner's figures on each trial, and its first trained model."""

    # Of the first run, for curves and explanations:
    learner: Learner
    trial: Trial
    probabilities: Floats


def evaluate(
    make: Callable[[], Learner],
    trials: Trials,
    multiclass: bool = False,
    progress: Progress = no_progress,
) -> Evaluation:
    """Trains a new learner for each trial, and scores it on the test part."""
    runs: list[ClassifierMetrics] = []
    seconds, mcc, first = 0.0, 0.0, None

    def overall(done: float) -> None:
        progress((len(runs) + done) / len(trials))

    for trial in trials:
        training, validation, test, seed = trial
        learner, start = make(), time.process_time()
        learner.fit(training, validation, multiclass=multiclass, seed=seed, progress=overall)
        seconds += time.process_time() - start
        figures, probabilities = measure(learner, test)
        mcc += score_predictions(learner, validation, learner.predict(validation)).mcc
        runs.append(figures)
        first = first or (learner, trial, probabilities)
    assert first
    return Evaluation(first[0].name, runs, seconds / len(runs), mcc / len(runs), *first)


def score(trained: Learner, trial: Trial) -> Evaluation:
    """Evaluates a learner that is trained already, such as a model file."""
    figures, probabilities = measure(trained, trial.test)
    return Evaluation(trained.name, [figures], None, None, trained, trial, probabilities)
