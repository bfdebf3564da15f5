"""Compares learners on one classification task, for the experiments that use tables."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_lab.datasets.table import Table
from fogward_lab.deep.baselines import DeepBaseline
from fogward_lab.deep.registry import BASELINES
from fogward_lab.deep.training import EpochResult, TrainingSchedule
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.learning.metrics import ClassifierMetrics, attack_scores, measure
from fogward_lab.learning.protocol import Learner
from fogward_lab.learning.registry import make_learner
from fogward_lab.learning.trials import SHARES
from fogward_lab.preprocessing import split
from fogward_lab.report.table import per_cent

SMALL_ROWS = 600
BASELINE_EPOCHS = 6  # of the deep ones


@runtime_checkable
class NeuralLearner(Protocol):
    """A learner that trains in epochs, and can count its parameters."""

    history: list[EpochResult]

    def parameter_count(self) -> int: ...


@dataclass(frozen=True, slots=True)
class LearnerResult:
    """A learner's figures, one for each seed, and the first seed's training."""

    figures: list[ClassifierMetrics]
    parameters: int | None
    training_seconds: float | None  # of processor time; None if it was trained for another task
    history: list[EpochResult]


@dataclass(slots=True)
class ClassificationTask:
    """One problem, such as binary NSL-KDD, and the results of each learner that was tried on it."""

    title: str
    multiclass: bool = False
    rows: tuple[int, ...] = ()  # of the training, validation and test parts
    results: dict[str, LearnerResult] = field(default_factory=dict)
    scored: dict[str, tuple[Mask, Floats]] = field(default_factory=dict)  # for curves

    def train_and_score(
        self,
        name: str,
        learner: Learner,
        parts: list[Table],
        seed: int,
        settings: ExperimentSettings,
    ) -> None:
        """Fits the learner on the first two parts, and records its score on the third."""
        start = time.process_time()
        learner.fit(parts[0], parts[1], multiclass=self.multiclass, seed=seed)
        seconds = time.process_time() - start
        figures = self.score(name, learner, parts, seconds)
        settings.tell(
            f"{self.title}, seed {seed}: {name} {figures.accuracy:.2%}, after {seconds:.0f} s"
        )

    def score(
        self, name: str, learner: Learner, parts: list[Table], seconds: float | None = None
    ) -> ClassifierMetrics:
        """Records a fitted learner's score on the last of the parts."""
        self.rows = tuple(map(len, parts))
        figures, probabilities = measure(learner, parts[-1])
        if isinstance(learner, NeuralLearner):
            first = LearnerResult([], learner.parameter_count(), seconds, learner.history)
        else:
            first = LearnerResult([], None, seconds, [])
        self.results.setdefault(name, first).figures.append(figures)
        self.scored.setdefault(name, (parts[-1].attack, attack_scores(probabilities)))
        return figures

    def mean(self, name: str, figure: str = "accuracy") -> float:
        return float(np.mean([getattr(each, figure) for each in self.results[name].figures]))

    def cell(self, name: str, figure: str = "accuracy") -> str:
        """A learner's figure in per cent, or nothing if the learner was not tried."""
        runs = self.results[name].figures if name in self.results else []
        return per_cent(getattr(each, figure) for each in runs)

    def tried(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.results]


def split_parts(table: Table, seed: int, small: bool) -> list[Table]:
    """The training, validation and test parts, which in the small form hold few rows."""
    kept = min(SMALL_ROWS / len(table), 1) if small else 1
    return split(table, tuple(kept * share for share in SHARES), seed)


def shortened(schedule: TrainingSchedule) -> TrainingSchedule:
    """The schedule of an experiment's small form."""
    return replace(schedule, epochs=2, rows=(256, 256), batch=32)


def make_baselines(names: Iterable[str], small: bool) -> dict[str, Learner]:
    def deep(name: str) -> Learner:
        learner = DeepBaseline(name)
        schedule = replace(learner.schedule, epochs=BASELINE_EPOCHS)
        learner.schedule = shortened(schedule) if small else schedule
        return learner

    return {name: deep(name) if name in BASELINES else make_learner(name) for name in names}


def tasks_json(tasks: Mapping[str, ClassificationTask]) -> dict[str, object]:
    return {
        key: {"title": task.title, "rows": task.rows, "learners": task.results}
        for key, task in tasks.items()
    }
