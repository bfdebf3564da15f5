"""The report of `fogward experiment transformer`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fogward_lab.experiments.shared import report as shown
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import BASELINE_EPOCHS, ClassificationTask, tasks_json
from fogward_lab.experiments.transformer.experiment import (
    ABLATIONS,
    ATTACKED_ROWS,
    FORMS,
    OURS,
    TransformerAnalysis,
    TransformerResults,
)
from fogward_lab.experiments.transformer.stated_shape import (
    PAPER_EPOCHS,
    SCHEDULE,
    SHALLOW,
    SHARE,
    STATED,
    StatedShapeResults,
)
from fogward_lab.learning.explanations.figures import section
from fogward_lab.learning.fgsm import STRENGTHS
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, LabReport, ReportSection
from fogward_lab.report.table import ResultTable, largest, per_cent

PAPER = {"binary": "99.98", "five": "99.92", "iotid20": "99.60"}
PAPER_FGSM = {OURS: ("99.9", "97.4", "92.4", "85.1"), "lstm": ("98.2", "91.5", "78.4", "64.2")}
PAPER_MS, PAPER_PARAMETERS = 0.85, 156_400
_CURVED = OURS, "boosting", "lstm"


def report_of(findings: TransformerResults, settings: ExperimentSettings) -> LabReport:
    tasks, analysis = findings.tasks, findings.analysis
    binary, official = tasks["binary"], tasks["binary_official"]
    stated = findings.stated_shape
    return LabReport(
        title="A Transformer over a flow's features",
        summary=f"On a random split of NSL-KDD the Transformer is right for "
        f"{binary.mean(OURS):.2%} of flows and gradient boosting for "
        f"{binary.mean('boosting'):.2%}; the paper reports {PAPER['binary']}%. On the "
        f"official KDDTest+ the same Transformer reaches {official.mean(OURS):.2%}. "
        f"A flow takes {analysis.deployment.alone_ms:.2f} ms through ONNX Runtime.",
        command=settings.command("transformer"),
        main=_main(tasks),
        sections=_sections(findings),
        findings={
            "tasks": tasks_json(tasks),
            "fgsm": findings.fgsm,
            "shap": analysis.shap.importance,
            "lime": analysis.lime.importance,
            "attention": analysis.attention,
            "onnx": analysis.deployment,
            "stated_parameters": stated.parameters,
            "stated_shape": tasks_json({"random": stated.random, "official": stated.official}),
            "stated_full_hours": stated.full_hours,
        },
        notice=settings.notice,
    )


def _sections(findings: TransformerResults) -> Iterator[ReportSection]:
    tasks, analysis = findings.tasks, findings.analysis
    yield from _task_sections(tasks)
    yield _ablation(tasks["binary"], tasks["binary_official"])
    yield _stated_shape(findings.stated_shape)
    yield _robustness(findings)
    yield section(analysis.shap, analysis.lime, title="SHAP and LIME")
    yield _attention(analysis)
    yield _cost(tasks["binary"], analysis, findings.stated_shape.parameters)


def _main(tasks: dict[str, ClassificationTask]) -> ResultTable:
    names = *FORMS, "boosting"
    rows = [
        [task.title, PAPER.get(key, ""), *map(task.cell, names), f"{task.mean(OURS, 'mcc'):.3f}"]
        for key, task in tasks.items()
    ]
    heads = "", "Paper", "Encoder", "Decoder", "Encoder-decoder", "Boosting", "Encoder's MCC"
    note = (
        "KDDTrain+ and the IoTID20 sample are split at random: 70% to train, 10% to choose the "
        "epoch and 20% to test. KDDTest+ is scored by the same models."
    )
    return ResultTable("Accuracy in per cent", heads, rows, note)


def _task_sections(tasks: dict[str, ClassificationTask]) -> Iterator[ReportSection]:
    binary, five, iot = tasks["binary"], tasks["five"], tasks["iotid20"]
    names = _compared(binary)
    epochs = f"The deep baselines get at most {BASELINE_EPOCHS} epochs."
    parts: list[str | ResultTable | Figure] = [
        shown.results_table(binary, names, epochs),
        *shown.ranking_curves(binary, _CURVED, corner=0.05),
        shown.loss_curves(binary, [*FORMS, "lstm"]),
        shown.confusion(five, OURS),
        shown.results_table(five, names, epochs),
        shown.per_class(five, OURS),
    ]
    yield ReportSection("A random split of NSL-KDD", parts)
    parts = [
        "KDDTest+ holds 17 attacks that KDDTrain+ lacks, so it shows what a model makes of the "
        "unknown. The paper claims a random split, yet the rows of its table by class add up to "
        "22,544, the size of KDDTest+; there it gives every class an F1 of at least 96%.",
        shown.results_table(tasks["binary_official"], names),
        shown.results_table(tasks["five_official"], names),
        shown.per_class(tasks["five_official"], OURS),
    ]
    yield ReportSection("The official test set", parts)
    text = (
        f"Of these test rows {iot.scored[OURS][0].mean():.1%} are attacks, so calling everything "
        "an attack is that accurate. MCC is the figure to read: it is 0 for such a guess."
    )
    yield ReportSection("IoTID20", [text, shown.results_table(iot, names, epochs)])


def _robustness(findings: TransformerResults) -> ReportSection:
    strengths = 0.0, *STRENGTHS
    rows: list[Sequence[str]] = []
    plots = []
    for unit, learners in findings.fgsm.items():
        lines = {}
        for name, runs in learners.items():
            shares = np.array([[run[strength] for run in runs] for strength in strengths])
            rows.append([f"{name}, by {unit}", *map(per_cent, shares)])
            lines[name] = strengths, 100 * shares.mean(axis=1)
        plots.append(charts.curves(f"Under attack, by {unit}", lines, "ε", "Accuracy, per cent"))
    rows += [[f"the paper's {name}", *claimed] for name, claimed in PAPER_FGSM.items()]
    heads = ["", *(f"ε = {strength:g}" for strength in strengths)]
    note = f"On at most {ATTACKED_ROWS:,} test rows of the random split."
    method = (
        "Every number of a test row is moved by ε against the model. The paper does not state "
        "the unit, so there are two: the standard deviation and the range of the column, after "
        "its logarithm. One step is a weak attack, and it need not give a flow that could exist."
    )
    table = ResultTable("Binary accuracy on NSL-KDD, in per cent", heads, rows, note)
    return ReportSection("FGSM", [method, table, *plots])


def _attention(analysis: TransformerAnalysis) -> ReportSection:
    plots = [
        charts.bars(f"Attention: {side} rows", largest(shares), "Mean share", form="{:.3f}")
        for side, shares in analysis.attention.items()
    ]
    caveat = "Attention shows where the verdict drew from, and not which way a feature pushed it."
    return ReportSection("Attention", [caveat, *plots])


def _ablation(binary: ClassificationTask, official: ClassificationTask) -> ReportSection:
    rows: list[Sequence[str | int]] = [
        [name, binary.cell(name), official.cell(name), binary.results[name].parameters or ""]
        for name in (*FORMS, *ABLATIONS)
    ]
    note = (
        "The last two are the encoder with one thing changed. The linear embedding is the "
        "paper's; by default a number is embedded linearly within each of its bins."
    )
    heads = "", "Random split", "KDDTest+", "Parameters"
    table = ResultTable("Binary accuracy on NSL-KDD, in per cent", heads, rows, note)
    losses = shown.loss_curves(binary, [OURS, *ABLATIONS])
    return ReportSection("What each part adds", [table, losses])


def _stated_shape(stated: StatedShapeResults) -> ReportSection:
    text = (
        f"The paper states 12 layers of width 128 with 4 heads, which is {STATED}. Its "
        f"{PAPER_EPOCHS} epochs on all rows would take about {stated.full_hours:.0f} hours on one "
        f"core of this processor. So here every learner gets the same {SHARE:.0%} of KDDTrain+ "
        f"and of KDDTest+, and the stated shape {SCHEDULE.epochs} epochs of {SCHEDULE.rows[0]:,} "
        f'rows in batches of {SCHEDULE.batch}. The row "{SHALLOW}" has that schedule and the '
        "paper's linear embedding too, so that only its size differs."
    )
    tables = (shown.results_table(task, task.results) for task in (stated.random, stated.official))
    losses = shown.loss_curves(stated.random, [STATED, SHALLOW, OURS])
    return ReportSection("The paper's stated shape", [text, *tables, losses])


def _cost(task: ClassificationTask, analysis: TransformerAnalysis, stated: int) -> ReportSection:
    remark = (
        f"The paper reports {PAPER_MS} ms and {PAPER_PARAMETERS:,} parameters, but the shape that "
        f"it states has about {stated / 1e6:.1f} million."
    )
    return shown.cost(task, _compared(task), analysis.deployment, remark)


def _compared(task: ClassificationTask) -> list[str]:
    return [name for name in task.results if name not in ABLATIONS]
