"""The tables of an experiment's result."""

import re
from collections.abc import Collection, Mapping, Sequence

from fogward_lab.report.table import ResultTable, largest, per_cent
from fogward_lab.workbench.results import ARMS, ArmResult, NodeResult, PointResult

ARM_TITLES = dict(zip(ARMS, ("Federated", "Alone", "Central", "Best central"), strict=True))
FIGURE_TITLES = {
    **{"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"},
    **{"false_positive_rate": "FPR", "auroc": "AUROC", "mcc": "MCC"},
}
_BASELINES = {
    "alone": "Alone: each node without its peers.",
    "central": "Central: the same model with all honest nodes' labels.",
    "best_central": "Best central: gradient boosting on those labels.",
}

Row = list[str | int]


def headline(point: PointResult, intervals: Collection[str] = FIGURE_TITLES) -> ResultTable:
    """The fleet and its baselines, with the confidence intervals of the figures in `intervals`."""
    rows: list[Row] = [
        [ARM_TITLES[name], *(cell(arm, figure, figure in intervals) for figure in FIGURE_TITLES)]
        for name, arm in point.arms.items()
    ]
    title = f"{point.training_rows:,} training rows and {point.test_rows:,} test rows"
    return ResultTable(title, ("", *FIGURE_TITLES.values()), rows, _note([point]))


def sweep_table(points: Sequence[PointResult], figure: str) -> ResultTable:
    """One figure of the fleet and its baselines, at each combination of a sweep."""
    arms = [name for name in ARMS if any(name in point.arms for point in points)]
    rows: list[Row] = [
        [
            *labels.values(),
            *(cell(point.arms.get(name), figure) for name in arms),
            size(point.federated.sent_bytes),
        ]
        for point, labels in zip(points, swept_labels(points), strict=True)
    ]
    heads = *points[0].swept, *(ARM_TITLES[name] for name in arms), "Sent"
    return ResultTable(FIGURE_TITLES[figure], heads, rows, _note(points))


def first_seed(point: PointResult) -> list[NodeResult]:
    return [node for node in point.nodes if node.seed == point.experiment.seed]


def node_table(point: PointResult) -> ResultTable:
    def figure(scores: Mapping[str, float | None] | None, name: str) -> str:
        return per_cent([scores[name]] if scores else []) or "-"

    rows: list[Row] = [
        [
            node_title(node),
            *(node.rows, node.labels, _class_mix(node)),
            *(figure(node.federated, name) for name in ("recall", "false_positive_rate")),
            *(figure(scores, "accuracy") for scores in (node.federated, node.alone)),
            "-" if node.trust is None else f"{node.trust:.2f}",
            size(node.sent_bytes),
        ]
        for node in first_seed(point)
    ]
    heads = "Node", "Rows", "Labels", "Largest classes", "Recall", "FPR", "Accuracy"
    note = (
        "Per cent, on the test rows. Trust runs from 0 to 1, and is what honest peers or the "
        "aggregator give the node. Each seed deals the rows anew, and the JSON has them all."
    )
    title = f"With seed {point.experiment.seed}"
    return ResultTable(title, (*heads, "Accuracy alone", "Trust", "Sent"), rows, note)


def node_title(node: NodeResult) -> str:
    return node.name + " (liar)" * node.liar


def cell(arm: ArmResult | None, figure: str, with_interval: bool = True) -> str:
    if not arm or not (found := arm.interval(figure)):
        return "-"
    if not with_interval or len(arm.values(figure)) == 1:
        return f"{100 * found.mean:.2f}"
    if found.high == 1 and found.low == (-1 if figure == "mcc" else 0):  # both ends are cut off
        return f"{100 * found.mean:.2f} ({100 * found.low:.0f} to 100)"
    half_width = max(found.high - found.mean, found.mean - found.low)  # one end may be
    return f"{100 * found.mean:.2f} ± {100 * half_width:.2f}"


def size(count: float) -> str:
    unit, name = (1e6, "MB") if count >= 1e6 else (1e3, "kB")
    return f"{count / unit:,.1f} {name}"


def swept_labels(points: Sequence[PointResult]) -> list[dict[str, str]]:
    """Each point's swept values as text. Folders are left out, unless they tell values apart."""
    columns = {}
    for key in points[0].swept:
        full = [in_words(point.swept[key]) for point in points]
        short = [re.sub(r"(^|, )[^,]*/", r"\1", text) for text in full]
        columns[key] = short if len(set(short)) == len(set(full)) else full
    return [{key: texts[at] for key, texts in columns.items()} for at in range(len(points))]


def in_words(value: object) -> str:
    """A swept value as text."""
    if isinstance(value, list | tuple):
        return ", ".join(map(in_words, value)) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key} = {in_words(each)}" for key, each in value.items())
    return "default" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _class_mix(node: NodeResult) -> str:
    shares = {name: rows / (node.rows or 1) for name, rows in largest(node.classes, 2).items()}
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share > 0.005)


def _note(points: Sequence[PointResult]) -> str:
    seeds = {point.experiment.seeds for point in points}
    over = f"{min(seeds)} seeds" if len(seeds) == 1 else "the seeds"
    spread = "with one seed" if seeds == {1} else f"± the 95% confidence interval over {over}"
    ran = [text for name, text in _BASELINES.items() if any(name in it.arms for it in points)]
    return " ".join([f"Per cent: means over the honest nodes, {spread}.", *ran])
