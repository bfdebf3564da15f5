"""The plots in the report of `fogward experiment bandits`."""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.experiments.bandits.experiment import (
    BOOSTING,
    CEILING,
    POLICIES,
    WINDOW,
    BanditResults,
    PolicyResult,
    PolicyResults,
    values_of,
)
from fogward_lab.experiments.bandits.stream import DRIFT_TICKS, SIGNATURES
from fogward_lab.learning.classes import BINARY
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, ReportSection

_SWEPT = {
    "drift": "Drift is the typical step of a feature's mean, in standard deviations.",
    "distance": "Distance is how far an attack moves the mean. Only the least is the experiment: "
    "the others show what threshold scores where a learner has the paper's figures.",
}


def detection(findings: BanditResults) -> ReportSection:
    main = findings.main
    counts = np.array(
        [np.sum([[*run.by_attack.values()] for run in runs], 0) for runs in main.values()]
    )
    stopped, flows = counts.T
    shares = [
        *stopped / np.where(flows, flows, np.nan),
        [values_of(runs, "false_positive_rate").mean() for runs in main.values()],
    ]
    recall = charts.heat_map(
        "Recall for each type of attack",
        shares,
        [*SIGNATURES, "benign (false alarms)"],
        list(main),
        "The share of flows that were rate-limited or blocked, over all seeds.",
    )
    confusions = [
        charts.confusion(f"{name}, first seed", main[name][0].figures.confusion, BINARY)
        for name in (*POLICIES, BOOSTING)
    ]
    roc = charts.roc("ROC, first seed", findings.scored)
    precision = charts.precision_recall("Precision and recall, first seed", findings.scored)
    return ReportSection("Detection", [roc, precision, recall, *confusions])


def timeline(runs: Sequence[PolicyResult], figure: str) -> Floats:
    return np.asarray(np.mean([run.over_time[figure] for run in runs], axis=0))


def by_tick(title: str, label: str, lines: dict[str, Floats], log_y: bool = False) -> Figure:
    pairs = {name: (WINDOW * np.arange(1, len(y) + 1), y) for name, y in lines.items()}
    return charts.curves(title, pairs, "Tick", label, log_y=log_y)


def over_time(main: PolicyResults) -> ReportSection:
    f1, reward = ({name: timeline(main[name], each) for name in main} for each in ("f1", "reward"))
    flows = timeline(main[CEILING], "flows")
    loss = {name: -(each * flows).cumsum() / flows.cumsum() for name, each in reward.items()}
    regret = {name: ((reward[CEILING] - each) * flows).cumsum() for name, each in reward.items()}
    parts: list[str | Figure] = [
        f"Means over the seeds, in windows of {WINDOW} ticks. The traffic drifts every "
        f"{DRIFT_TICKS} ticks. As in the paper, loss is the mean reward with its sign changed.",
        by_tick("F1", "F1 in the window", f1),
        by_tick("Reward", "Mean reward in the window", reward),
        by_tick("Loss", "Mean loss so far", loss),
        by_tick("Regret", "The ceiling's reward so far, less this one's", regret),
    ]
    return ReportSection("Over time", parts)


def sweep_section(setting: str, sweep: dict[float, PolicyResults]) -> ReportSection:
    def plot(figure: str) -> Figure:
        lines = {
            name: (
                list(sweep),
                [values_of(runs[name], figure.lower()).mean() for runs in sweep.values()],
            )
            for name in last
        }
        return charts.curves(f"{figure} against {setting}", lines, setting.capitalize(), figure)

    last = sweep[max(sweep)]
    text = f"{_SWEPT[setting]} Bursts and noise stay the same. Seeds: {len(last[CEILING])}."
    return ReportSection(f"A sweep over {setting}", [text, plot("AUROC"), plot("AUPR")])
