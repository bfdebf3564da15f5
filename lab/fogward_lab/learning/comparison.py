"""Evaluations side by side: the tables that `evaluate` prints, and the sections of its report."""

from collections.abc import Iterator, Sequence

from fogward_lab.learning.evaluation import Evaluation
from fogward_lab.learning.metrics import attack_scores
from fogward_lab.report.document import Figure, ReportSection
from fogward_lab.report.table import ResultTable, per_cent

_SHARES = {
    **{"Precision": "precision", "Recall": "recall", "F1": "f1"},
    **{"FPR": "false_positive_rate", "AUROC": "auroc", "MCC": "mcc"},
}


def main_table(evaluations: Sequence[Evaluation], title: str, multiclass: bool) -> ResultTable:
    rows = [
        [
            found.name,
            per_cent(found.values("accuracy")),
            *(per_cent([found.mean(figure)]) or "-" for figure in _SHARES.values()),
            f"{found.mean('latency_ms'):.3f}",
            "-" if (size := found.mean("size_bytes")) is None else f"{size / 1000:,.0f}",
            "",
        ]
        for found in evaluations
    ]
    note = "Per cent. Ms: processor time for one preprocessed flow on its own."
    if any(len(found.runs) > 1 for found in evaluations):
        note += " Means over the runs, ± their standard deviation."
    if multiclass:
        note += " Precision, recall and F1 are plain means over the classes."
        note += " FPR and AUROC are of benign against any attack."
    return ResultTable(title, ("Detector", "Accuracy", *_SHARES, "Ms", "kB", ""), rows, note)


def class_table(found: Evaluation) -> ResultTable:
    rows: list[list[str | int]] = [
        [name, each.rows, *(per_cent([share]) for share in each.shares), ""]
        for name, each in found.per_class.items()
    ]
    heads = "Class", "Rows", "Precision", "Recall", "F1", ""
    note = "Per cent" + (", over the test rows of all runs." if len(found.runs) > 1 else ".")
    return ResultTable(f"{found.name}, by class", heads, rows, note)


def summary(evaluations: Sequence[Evaluation]) -> str:
    best = max(evaluations, key=lambda found: found.mean("mcc") or 0)
    lead = f"{best.name} has the highest MCC of the {len(evaluations)}:"
    return (
        f"{lead if len(evaluations) > 1 else f'{best.name} has an MCC of'} "
        f"{best.mean('mcc'):.4f}, at an accuracy of {best.mean('accuracy'):.2%}."
    )


def caveat(found: Evaluation) -> str:
    """A warning if the test rows are all benign or all attacks, whose zeros would mislead."""
    if found.values("auroc"):
        return ""
    if found.trial.test.attack.any():
        return "The test rows hold no benign flow, so the figures say nothing of false alarms."
    return "The test rows hold no attack, so only the accuracy and the FPR mean anything."


def sections(evaluations: Sequence[Evaluation]) -> Iterator[ReportSection]:
    from fogward_lab.report import charts  # matplotlib takes a second to load

    def bars(title: str, figure: str, label: str, unit: float = 1, form: str = "{:.3g}") -> Figure:
        means = {found.name: found.mean(figure) for found in evaluations}
        known = {name: mean / unit for name, mean in means.items() if mean is not None}
        return charts.bars(title, known, label, form=form)

    scored = [
        (found.name, (found.trial.test.attack, attack_scores(found.probabilities)))
        for found in evaluations
        if found.runs[0].auroc is not None
    ]
    detection = [bars("F1", "f1", "F1", form="{:.4f}"), bars("MCC", "mcc", "MCC", form="{:.4f}")]
    caption, per_plot = "Benign against any attack, in the first run.", len(charts.COLOURS)
    for start in range(0, len(scored), per_plot):  # a legend of all would leave no room
        some = dict(scored[start : start + per_plot])
        detection += [
            charts.roc("ROC", some, caption),
            charts.precision_recall("Precision and recall", some, caption),
        ]
    cost = [bars("Latency", "latency_ms", "Milliseconds for one flow on its own")]
    if any(found.values("size_bytes") for found in evaluations):
        cost.append(bars("Model size", "size_bytes", "Kilobytes", 1000, "{:,.0f}"))
    matrices = [charts.confusion(each.name, each.confusion, each.classes) for each in evaluations]
    yield ReportSection("Detection", detection)
    yield ReportSection("Cost", cost)
    yield ReportSection("Confusion", matrices)
    yield ReportSection("By class", list(map(class_table, evaluations)))
