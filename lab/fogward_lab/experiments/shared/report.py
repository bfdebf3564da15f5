"""The tables and plots of a classification task, which several reports share."""

from collections.abc import Iterable, Sequence

import numpy as np

from fogward_core.detectors.onnx.runner import ROWS_AT_ONCE
from fogward_lab.experiments.shared.cost import ENERGY_NOTE, OnnxCost, millijoules
from fogward_lab.experiments.shared.tasks import ClassificationTask
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, ReportSection
from fogward_lab.report.table import ResultTable, per_cent

_SHARES = "accuracy", "precision", "recall", "f1", "false_positive_rate"


def results_table(task: ClassificationTask, names: Iterable[str], note: str = "") -> ResultTable:
    rows: list[Sequence[str | int]] = []
    for name in names:
        result, mcc = task.results[name], task.mean(name, "mcc")
        shares = [task.cell(name, figure) for figure in _SHARES]
        seconds = "" if result.training_seconds is None else f"{result.training_seconds:.0f}"
        rows.append([name, *shares, f"{mcc:.3f}", result.parameters or "", seconds])
    means = "means over the classes" if task.multiclass else "the attack's"
    return ResultTable(
        task.title,
        ("", "Accuracy", "Precision", "Recall", "F1", "FPR", "MCC", "Parameters", "Training, s"),
        rows,
        "{:,} training, {:,} validation and {:,} test rows. ".format(*task.rows)
        + f"Shares are in per cent. Precision, recall and F1 are {means}. {note}".strip(),
    )


def confusion(task: ClassificationTask, name: str) -> Figure:
    first = task.results[name].figures[0]
    return charts.confusion(f"{task.title}: {name}", first.confusion, list(first.per_class))


def per_class(task: ClassificationTask, name: str) -> ResultTable:
    rows: list[Sequence[str | int]] = [
        [title, its.rows, *(per_cent([share]) for share in its.shares)]
        for title, its in task.results[name].figures[0].per_class.items()
    ]
    heads = "Class", "Test rows", "Precision", "Recall", "F1"
    note = "Of the first seed, in per cent."
    return ResultTable(f"{task.title}: {name}, by class", heads, rows, note)


def ranking_curves(task: ClassificationTask, names: Sequence[str], corner: float) -> list[Figure]:
    scored = {name: task.scored[name] for name in names}
    return [
        charts.roc(f"{task.title}: ROC", scored, corner=corner),
        charts.precision_recall(f"{task.title}: precision and recall", scored),
    ]


def loss_curves(task: ClassificationTask, names: Sequence[str], caption: str = "") -> Figure:
    lines = {}
    for name in names:
        losses = np.array([epoch.validation_loss for epoch in task.results[name].history], float)
        lines[name] = np.arange(len(losses)) + 1, losses
    return charts.curves(f"{task.title}: loss", lines, "Epoch", "Validation loss", caption)


def cost(
    task: ClassificationTask, names: Sequence[str], onnx: OnnxCost, remark: str = ""
) -> ReportSection:
    """The section on latency, energy and size. `onnx` was measured for the first of `names`."""
    ours = task.results[names[0]]
    deployed = onnx.alone_ms, onnx.batched_ms, ours.parameters, onnx.graph_bytes
    costs: dict[str, tuple[float, float, int | None, int | None]] = {f"{names[0]}, ONNX": deployed}
    for name in names:
        result = task.results[name]
        times = task.mean(name, "latency_ms"), task.mean(name, "batch_latency_ms")
        costs[name] = *times, result.parameters, result.figures[0].size_bytes
    energy = {name: millijoules(batched) for name, (_, batched, _, _) in costs.items()}
    rows: list[Sequence[str | int]] = [
        [name, f"{alone:.3f}", f"{batched:.4f}", f"{energy[name]:.3f}", count or "", size or ""]
        for name, (alone, batched, count, size) in costs.items()
    ]
    heads = "", "ms, one flow", "ms a flow, batched", "mJ a flow, batched", "Parameters", "Bytes"
    note = (
        f"Processor time. The first row is ONNX Runtime on one thread, in batches of {ROWS_AT_ONCE}"
        ", with preprocessing; the others are torch or scikit-learn, without. ONNX Runtime's "
        f"probabilities are within {onnx.largest_difference:.1e} of torch's. {remark}"
    )
    plots = cost_plots({name: alone for name, (alone, *_) in costs.items()}, energy)
    table = ResultTable(task.title, heads, rows, note.strip())
    return ReportSection("Latency, energy and size", [table, *plots])


def cost_plots(
    latency: dict[str, float], energy: dict[str, float], caption: str = ""
) -> list[Figure]:
    return [
        charts.bars("Latency of one flow", latency, "Milliseconds", caption),
        charts.bars("Estimated energy, batched", energy, "Millijoules a flow", ENERGY_NOTE),
    ]
