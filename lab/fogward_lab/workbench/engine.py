"""`federate`, which runs an experiment: every point of its sweep, with every seed and baseline."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from fogward_lab.learning.protocol import Progress, no_progress
from fogward_lab.workbench.data import LOADING_KEYS, DataSource
from fogward_lab.workbench.experiment import BASELINES, Experiment
from fogward_lab.workbench.fleets import check_fleet
from fogward_lab.workbench.results import (
    CURVE_FIGURES,
    ArmResult,
    Curves,
    ExperimentResult,
    Interval,
    PointResult,
)
from fogward_lab.workbench.runs import RunOutcome, run
from fogward_lab.workbench.scoring import Figures
from fogward_lab.workbench.workers import Task, run_tasks

_ALWAYS = {"seed", "seeds", "baselines"}
_SHARING = {"topology", "fog_nodes", "rule", "adapt", "loss", "churn", "lie"}
# The keys that have no say in a run. Points that differ only in them share it.
_IGNORED = {
    "federated": _ALWAYS,
    "alone": _ALWAYS | _SHARING,
    "central": _ALWAYS | _SHARING,
    "best_central": _ALWAYS | _SHARING | {"detector", "prior", "curve_rows"},
}


def federate(
    experiment: Experiment,
    progress: Progress = no_progress,
    workers: int | None = None,
    tell: Callable[[str], None] | None = None,
) -> ExperimentResult:
    """Runs the experiment on `workers` cores, or on all. Their number changes no score.

    `progress` hears the share that is done, perhaps from another thread. `tell` hears each of the
    result's remarks as it comes up. Settings or files that cannot be used raise InputError.
    """
    began, remarks = time.monotonic(), list[str]()

    def remark(text: str) -> None:
        if text not in remarks:
            remarks.append(text)
            if tell:
                tell(text)

    points = experiment.points()
    for _, point in points:
        check_fleet(point, remark)
    sources: dict[str, DataSource] = {}
    plan: dict[tuple[str, int], dict[str, tuple[str, Experiment]]] = {}  # by data and seed
    for _, point in points:
        if (data := _data_key(point)) not in sources:
            sources[data] = DataSource(point, remark)
        for seed in point.all_seeds:
            for arm in _arms(point):
                plan.setdefault((data, seed), {})[_run_key(arm, point, seed)] = arm, point
    sizes: dict[str, tuple[int, int]] = {}

    def tasks() -> Iterator[Task[RunOutcome]]:
        """Lazy, as all the seeds' matrices together might not fit in memory."""
        last_seed = dict(plan.keys())
        for (data, seed), runs in plan.items():
            split = (sources.pop(data) if seed == last_seed[data] else sources[data]).split(seed)
            sizes[data] = len(split.training.attack), len(split.test.attack)
            for arm, point in runs.values():
                yield partial(run, arm, point, split, seed)

    keys = [key for runs in plan.values() for key in runs]
    outcomes = dict(zip(keys, run_tasks(tasks(), len(keys), workers, progress), strict=True))
    for outcome in outcomes.values():
        for text in sorted(outcome.remarks):
            remark(text)
    results = [_point(swept, point, sizes[_data_key(point)], outcomes) for swept, point in points]
    progress(1.0)
    return ExperimentResult(experiment, results, remarks, time.monotonic() - began)


def _arms(point: Experiment) -> list[str]:
    """The fleet comes first, so that a fault shows early, and then the slowest baseline."""
    return ["federated", *(arm for arm in reversed(BASELINES) if arm in point.baselines)]


def _data_key(point: Experiment) -> str:
    return repr((point.model_dump(include=LOADING_KEYS), point.column))


def _run_key(arm: str, point: Experiment, seed: int) -> str:
    return repr((arm, seed, [value for key, value in point if key not in _IGNORED[arm]]))


def _point(
    swept: dict[str, object],
    point: Experiment,
    sizes: tuple[int, int],
    outcomes: dict[str, RunOutcome],
) -> PointResult:
    runs = {
        arm: [outcomes[_run_key(arm, point, seed)] for seed in point.all_seeds]
        for arm in _arms(point)
    }
    alone = {
        (node.seed, node.name): node.federated
        for outcome in runs.get("alone", ())
        for node in outcome.nodes
    }
    nodes = [
        replace(node, alone=alone.get((node.seed, node.name)))
        for outcome in runs["federated"]
        for node in outcome.nodes
    ]
    arms = {arm: _arm(each) for arm, each in runs.items()}
    baselines = arms.get("alone"), arms.get("central"), arms.get("best_central")
    return PointResult(swept, point, *sizes, arms["federated"], *baselines, nodes)


def _arm(seeds: Sequence[RunOutcome]) -> ArmResult:
    return ArmResult(
        seeds[0].detector,
        [each.metrics for each in seeds],
        fmean(each.training_seconds for each in seeds),
        fmean(each.validation_mcc for each in seeds),
        _curves([each.by_round for each in seeds]),
        _curves([each.over_stream for each in seeds]),
        fmean(each.sent_bytes for each in seeds),
    )


def _curves(seeds: Sequence[dict[int, Figures]]) -> Curves:
    rounds = list(seeds[0])
    figures = {
        name: [Interval.of([each[number].get(name) for each in seeds]) for number in rounds]
        for name in CURVE_FIGURES
    }
    return Curves(rounds, figures)
