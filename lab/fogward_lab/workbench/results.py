"""What `federate` returns, and its JSON. All shares are fractions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from fogward_lab.learning.evaluation import RunScores
from fogward_lab.workbench.experiment import BASELINES, Experiment

ARMS = "federated", *BASELINES
CURVE_FIGURES = "accuracy", "recall", "false_positive_rate", "f1"
INTERVAL_FIGURES = *CURVE_FIGURES, "precision", "auroc", "aupr", "mcc"
CONFIDENCE = 0.95


@dataclass(frozen=True, slots=True)
class Interval:
    """A mean over seeds, with Student's 95% confidence interval. One seed gives it no width."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float | None], floor: float = 0.0) -> Self | None:
        """The interval of the shares that are known, kept from `floor` to 1."""
        if not (known := [value for value in values if value is not None]):
            return None
        mean, count, half = float(np.mean(known)), len(known), 0.0
        if count > 1:
            from scipy.special import stdtrit  # only now, as it is slow to load

            error = np.std(known, ddof=1) / count**0.5
            half = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error)
        return cls(mean, max(mean - half, floor), min(mean + half, 1.0))


@dataclass(frozen=True, slots=True)
class Curves:
    """Each of CURVE_FIGURES at some rounds, which count from 1. None is where it is undefined."""

    rounds: list[int]
    figures: dict[str, list[Interval | None]]


@dataclass(frozen=True, slots=True, eq=False)
class ArmResult(RunScores):
    """One way of training: the fleet, or a baseline. Each run is a seed's mean over honest nodes.

    `mean("accuracy")` gives a figure over the seeds, and `interval("accuracy")` its interval.
    """

    by_round: Curves  # on test rows after each round; empty for `best_central`
    over_stream: Curves  # on each round's new rows, before they are learned; empty likewise
    sent_bytes: float  # by all nodes and aggregators in one run

    def interval(self, figure: str) -> Interval | None:
        return Interval.of(self.values(figure), floor=-1.0 if figure == "mcc" else 0.0)

    def findings(self) -> dict[str, object]:
        """The keys of `fogward evaluate --json`, and those of this class."""
        intervals = {figure: self.interval(figure) for figure in INTERVAL_FIGURES}
        return RunScores.findings(self) | {
            "intervals": {figure: each and asdict(each) for figure, each in intervals.items()},
            "by_round": asdict(self.by_round),
            "over_stream": asdict(self.over_stream),
            "sent_bytes": self.sent_bytes,
        }


@dataclass(frozen=True, slots=True)
class NodeResult:
    """One node with one seed. Seeds deal the rows differently, so nodes are not averaged."""

    name: str
    seed: int
    liar: bool
    rows: int
    labels: int  # that reached it
    classes: dict[str, int]  # its rows by family, with `benign` first
    trust: float | None  # that honest peers or its aggregator give it; None if nobody tests it
    sent_bytes: int
    federated: dict[str, float | None] | None  # INTERVAL_FIGURES on the test rows; None for a liar
    alone: dict[str, float | None] | None


@dataclass(frozen=True, slots=True, eq=False)
class PointResult:
    """One combination of a sweep, or the whole of an experiment that has none.

    `alone` is each honest node without its peers. `central` is the same model with the labels of
    all honest nodes and as much training as they had together, and `best_central` is gradient
    boosting on those labels. A baseline that the experiment leaves out is None.
    """

    swept: dict[str, Any]  # the sweep's values here
    experiment: Experiment
    training_rows: int
    test_rows: int
    federated: ArmResult
    alone: ArmResult | None
    central: ArmResult | None
    best_central: ArmResult | None
    nodes: list[NodeResult]  # seed by seed

    @property
    def arms(self) -> dict[str, ArmResult]:
        """Those of ARMS that ran."""
        return {name: arm for name in ARMS if (arm := getattr(self, name))}

    def findings(self) -> dict[str, object]:
        return {
            **{name: arm.findings() for name, arm in self.arms.items()},
            "training_rows": self.training_rows,
            "test_rows": self.test_rows,
            "nodes": [asdict(node) for node in self.nodes],
        }


@dataclass(frozen=True, slots=True, eq=False)
class ExperimentResult:
    """All that an experiment found: a point for each combination of its sweep."""

    experiment: Experiment
    points: list[PointResult]
    remarks: list[str]  # what a reader should know, such as columns that were left out
    seconds: float  # by the clock

    def findings(self) -> dict[str, object]:
        """The JSON. A lone point's keys stand at the top, and a sweep's are in `points`."""
        whole = {
            "experiment": self.experiment.model_dump(mode="json"),
            "remarks": self.remarks,
            "seconds": self.seconds,
        }
        if not self.experiment.sweep:
            return self.points[0].findings() | whole
        keys = set(self.experiment.sweep)
        points = [
            {"swept": point.experiment.model_dump(mode="json", include=keys)} | point.findings()
            for point in self.points
        ]
        return {"points": points, **whole}
