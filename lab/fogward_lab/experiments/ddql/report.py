"""The report of `fogward experiment ddql`."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from fogward_lab.experiments.ddql.agent import EPISODE_STEPS, EpisodeHistory
from fogward_lab.experiments.ddql.experiment import BASELINES, OURS, PLAIN, DdqlResults
from fogward_lab.experiments.ddql.social_context import EPISODES, FLOW, SOCIAL, STATES
from fogward_lab.experiments.ddql.tuned import TUNED, TUNED_EPISODES, TunedResults
from fogward_lab.experiments.shared import report as shown
from fogward_lab.experiments.shared.cost import millijoules
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import BASELINE_EPOCHS, ClassificationTask, tasks_json
from fogward_lab.learning.explanations.figures import section
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, LabReport, ReportSection
from fogward_lab.report.table import ResultTable, per_cent

# Its Table 3, and for the CNN its Table 5.
PAPER = {
    OURS: "98.72",
    "kernel-svm": "92.15",
    "decision-tree": "93.56",
    "random-forest": "95.84",
    "cnn": "95.1",
}
_COMPARED = OURS, *BASELINES, PLAIN
_SMOOTHED = 10  # episodes


def report_of(findings: DdqlResults, settings: ExperimentSettings) -> LabReport:
    tasks, tuned = findings.tasks, findings.tuned
    ours, boosting = (
        " and ".join(f"{task.mean(name):.2%}" for task in tasks.values())
        for name in (OURS, "boosting")
    )
    return LabReport(
        title="Double deep Q-learning with social context",
        summary=f"On class-balanced CICIDS2017, {' and '.join(tasks)}, the paper's agent is right "
        f"for {ours} of flows, and gradient boosting for {boosting}. The paper reports "
        f"{PAPER[OURS]}%. Tuned, the agent has {tuned.task.mean(TUNED):.2%} on the original.",
        command=settings.command("ddql"),
        main=_main(list(tasks.values())),
        sections=_sections(findings),
        findings={
            "tasks": tasks_json(tasks),
            "social": tasks_json(findings.social),
            "tuned": tasks_json({"original": tuned.task}),
            "tuned_by_class": {
                name: (rows - tuned.wrong[name], rows) for name, rows in tuned.tested.items()
            },
            "episodes": findings.histories,
            "by_class": findings.by_class,
            "shap": findings.shap.importance,
        },
        notice=settings.notice,
    )


def _sections(findings: DdqlResults) -> Iterator[ReportSection]:
    tasks = findings.tasks
    yield from (_task_section(task, findings.by_class[key]) for key, task in tasks.items())
    yield _tuned(findings.tuned)
    yield _training(findings.histories["original"])
    yield _social(findings.social)
    yield _ablations(tasks["original"])
    yield _cost(tasks["original"])
    yield section(findings.shap, title="What the agent relies on, in the original release")


def _main(tasks: Sequence[ClassificationTask]) -> ResultTable:
    rows = [[name, PAPER.get(name, ""), *(task.cell(name) for task in tasks)] for name in _COMPARED]
    margins = ", and ".join(map(_interval, tasks))
    note = (
        "Repeated rows are dropped, and the rest split at random: 70% to train, 10% to validate "
        "and 20% to test. SMOTE balances the training part, and the other two are cut down to "
        f"equal classes. The agent's 95% interval on the first seed is {margins}."
    )
    heads = "", "Paper", *(task.title for task in tasks)
    return ResultTable("Accuracy in per cent", heads, rows, note)


def _interval(task: ClassificationTask) -> str:
    """Wilson's 95% interval for the agent's accuracy on the first seed."""
    counts, z = np.array(task.results[OURS].figures[0].confusion), 1.96
    right, rows = counts.trace(), counts.sum()
    reach = z * np.sqrt(right * (rows - right) / rows + z**2 / 4)
    low, high = 100 * (right + z**2 / 2 + np.array([-reach, reach])) / (rows + z**2)
    return f"{low:.1f} to {high:.1f} on {task.rows[-1]:,} rows"


def _task_section(task: ClassificationTask, by_class: dict[str, tuple[int, int]]) -> ReportSection:
    note = f"The CNN and the LSTM get {BASELINE_EPOCHS} epochs."
    rows: list[Sequence[str | int]] = [
        [name, count, per_cent([right / count])] for name, (right, count) in by_class.items()
    ]
    names = task.tried(_COMPARED)
    parts: list[ResultTable | Figure] = [
        shown.results_table(task, names, note)._replace(title="Every learner"),
        *shown.ranking_curves(task, names, corner=0.1),
        *(shown.confusion(task, name) for name in (OURS, "boosting")),
        ResultTable("The agent, by class", ("Class", "Test rows", "Right"), rows, "In per cent."),
    ]
    return ReportSection(task.title, parts)


def _tuned(tuned: TunedResults) -> ReportSection:
    task, seeds = tuned.task, len(tuned.task.results[TUNED].figures)
    text = (
        "The discount is still 0.99. Sequential feature selection follows RFE, each principal "
        "component is divided by its deviation, and the values start at what always being right is "
        f"worth. The agent then needs only {TUNED_EPISODES} episodes. Each seed has its own split."
    )
    rows: list[Sequence[str | int]] = []
    for name, result in task.results.items():
        each = [100 * figures.accuracy for figures in result.figures]
        mean, reach = np.mean(each), stats.t.ppf(0.975, seeds - 1) * stats.sem(each)
        interval = f"{mean - reach:.2f} to {min(mean + reach, 100):.2f}"
        rows.append([name, f"{mean:.2f}", interval, ", ".join(f"{one:.2f}" for one in each)])
    heads = "", "Mean", "95% interval", "Each seed"
    note = "The interval is Student's. It is somewhat narrow, as the splits are of the same rows."
    classes: list[Sequence[str | int]] = [
        [name, round(tuned.trained[name] / seeds), count, tuned.wrong[name]]
        for name, count in tuned.tested.most_common()
    ]
    counts = "Class", "Training rows of a seed", "Test rows", "Wrong"
    tables = (
        ResultTable(f"Accuracy in per cent, over {seeds} seeds", heads, rows, note),
        ResultTable("Its errors, by class", counts, classes, "The last two are of all seeds."),
    )
    return ReportSection("The tuned agent, on the original release", [text, *tables])


def _training(histories: dict[str, EpisodeHistory]) -> ReportSection:
    def plot(figure: str, title: str, label: str) -> Figure:
        lines = {}
        for name in (OURS, PLAIN, "no discount"):
            values = np.array(getattr(histories[name], figure))
            blocks = np.arange(len(values)) // (_SMOOTHED if len(values) > _SMOOTHED else 1)
            sizes = np.bincount(blocks)
            lines[name] = sizes.cumsum(), np.bincount(blocks, values) / sizes
        return charts.curves(title, lines, "Episode", label, log_y=figure == "loss")

    text = (
        f"On the original release, as means over {_SMOOTHED} episodes. An episode is "
        f"{EPISODE_STEPS} random flows, and the agent learns only the reward of the action that it "
        "took. At a discount of 0.99 no state can be worth more than 100, so a value above that is "
        "overestimated."
    )
    plots = (
        plot("reward", "Reward", "Sum over an episode"),
        plot("loss", "Loss", "Mean squared error"),
        plot("validation_accuracy", "Accuracy", "On the validation part"),
        plot("value", "Estimated value", "Mean of the better action's Q"),
    )
    return ReportSection("Training", [text, *plots])


def _social(tasks: dict[str, ClassificationTask]) -> ReportSection:
    names = [f"{learner} {state}" for learner in (OURS, "boosting") for state in STATES]
    rows = [[task.title, *map(task.cell, names)] for task in tasks.values()]
    text = (
        f"Without social context, the state is {len(FLOW)} measurements of the flow. With it, "
        f"there are {len(SOCIAL)} more: trust, how often the two talk, friends of friends, and two "
        "of role. A gateway takes them from who it saw talk to whom, and never from a label. It "
        "does leave out the flows that its starter model flags, so they carry some of its opinion."
    )
    note = (
        "Only flows from local devices count, as an outside host has no social values. The "
        "captures form two groups, and each is tested by a model of the other; ± is over both. "
        "A random split lets a model recognise the device, and shows only how much that flatters "
        f"it. Here the agent gets {EPISODES} episodes."
    )
    table = ResultTable("Accuracy in per cent, on balanced classes", ("", *names), rows, note)
    return ReportSection("Social context", [text, table])


def _ablations(task: ClassificationTask) -> ReportSection:
    names = [name for name in task.results if name not in BASELINES]
    note = (
        "The paper scales without a logarithm. The rows called gateway train as a gateway does: "
        "with no discount, from both actions' rewards for each label, in a fifth of the steps."
    )
    return ReportSection("One change at a time", [shown.results_table(task, names, note)])


def _cost(task: ClassificationTask) -> ReportSection:
    alone = {name: task.mean(name, "latency_ms") for name in _COMPARED}
    energy = {name: millijoules(task.mean(name, "batch_latency_ms")) for name in _COMPARED}
    plots = shown.cost_plots(alone, energy, "Processor time, to decide.")
    return ReportSection("Latency and energy", plots)
