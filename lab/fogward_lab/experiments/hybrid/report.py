"""The report of `fogward experiment hybrid`."""

from collections.abc import Iterator, Mapping

import numpy as np

from fogward_lab.deep.swarms.benchmark import DIMENSIONS, SEARCHES
from fogward_lab.experiments.hybrid.experiment import (
    BASELINES,
    DBN,
    MAXOUT,
    OURS,
    PAPER,
    UNREFINED,
    HybridResults,
)
from fogward_lab.experiments.hybrid.searches import FUNCTION_RUNS, REFINING_RUNS, Refinements
from fogward_lab.experiments.shared import report as shown
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import BASELINE_EPOCHS, ClassificationTask, tasks_json
from fogward_lab.learning.explanations.figures import section
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, LabReport, ReportSection
from fogward_lab.report.table import ResultTable, mean_and_deviation, per_cent

_COMPARED = OURS, *BASELINES
# The mean accuracies of its statistical analysis, on each of its tasks.
_PAPER_SEARCHES = {
    "BMUJFO": {"unsw_ten": "92.5", "ddos_five": "91.3"},
    "blue monkey": {"unsw_ten": "81.0", "ddos_five": "82.4"},
    "jellyfish": {"unsw_ten": "80.7", "ddos_five": "82.3"},
    "slime mould": {"unsw_ten": "81.9", "ddos_five": "83.9"},
    "dragonfly": {"unsw_ten": "85.2", "ddos_five": "83.6"},
    "sine cosine": {"unsw_ten": "84.3", "ddos_five": "81.8"},
}


def report_of(findings: HybridResults, settings: ExperimentSettings) -> LabReport:
    tasks, ten = findings.tasks, findings.tasks["unsw_ten"]
    gains = [_gain(task) for task in tasks.values()]
    return LabReport(
        title="Deep Maxout and a DBN, refined by BMUJFO",
        summary=f"On UNSW-NB15's ten classes the hybrid is right for {ten.mean(OURS):.2%} "
        f"of flows and gradient boosting for {ten.mean('boosting'):.2%}; the paper reports "
        f"{PAPER['unsw_ten']}%. BMUJFO changes accuracy by between {min(gains):+.2f} and "
        f"{max(gains):+.2f} points, where the paper reports gains of 11.4 and 13.7.",
        command=settings.command("hybrid"),
        main=_main(tasks),
        sections=_sections(findings),
        findings={
            "tasks": tasks_json(tasks),
            "refinement": findings.refinement,
            "functions": findings.functions,
            "shap": findings.shap.importance,
            "onnx": findings.deployment,
        },
        notice=settings.notice,
    )


def _sections(findings: HybridResults) -> Iterator[ReportSection]:
    tasks, ten = findings.tasks, findings.tasks["unsw_ten"]
    yield _dataset_section("UNSW-NB15", tasks, "unsw", corner=0.2)
    yield _dataset_section("CIC-DDoS2019", tasks, "ddos", corner=0.02)
    yield _ablation(tasks)
    yield _refinement(tasks, findings.refinement)
    yield _functions(findings.functions)
    yield section(findings.shap, title="SHAP, on UNSW-NB15")
    yield shown.cost(ten, ten.tried(_COMPARED), findings.deployment)


def _gain(task: ClassificationTask) -> float:
    return 100 * (task.mean(OURS) - task.mean(UNREFINED))


def _main(tasks: dict[str, ClassificationTask]) -> ResultTable:
    rows = [
        [task.title, PAPER.get(key, ""), *map(task.cell, (OURS, "boosting")), f"{_gain(task):+.2f}"]
        for key, task in tasks.items()
    ]
    note = (
        "Each table is split at random: 70% to train, 10% to choose the epoch and for BMUJFO, "
        "and 20% to test. The paper says neither how it averages over classes nor which five it "
        "takes from CIC-DDoS2019; here they are benign and the four largest attacks. The tables "
        "below give the rows that were read, which may be only a part of the published sets."
    )
    heads = "", "Paper", "Hybrid", "Boosting", "BMUJFO adds"
    return ResultTable("Accuracy in per cent", heads, rows, note)


def _dataset_section(
    title: str, tasks: dict[str, ClassificationTask], prefix: str, corner: float
) -> ReportSection:
    binary, *multiclass = (task for key, task in tasks.items() if key.startswith(prefix))

    def results_table(task: ClassificationTask) -> ResultTable:
        names = task.tried(_COMPARED)
        note = f"To save time the deep baselines get at most {BASELINE_EPOCHS} epochs."
        return shown.results_table(task, names, note if "cnn" in names else "")

    parts: list[ResultTable | Figure] = [results_table(binary)]
    parts += shown.ranking_curves(binary, [OURS, "boosting", MAXOUT, DBN], corner)
    for task in multiclass:
        parts += [results_table(task), shown.confusion(task, OURS)]
    return ReportSection(title, parts)


def _ablation(tasks: dict[str, ClassificationTask]) -> ReportSection:
    rows = [
        [name, *(task.cell(name) for task in tasks.values())]
        for name in tasks["unsw_ten"].results
        if name not in BASELINES
    ]
    note = (
        "The paper's figures, on UNSW-NB15 and CIC-DDoS2019: 82.1 and 79.4 without BMUJFO, 78.6 "
        "and 79.3 without its scaling, 77.4 and 77.5 for Maxout alone, 74.7 and 74.6 for the DBN."
    )
    heads = ["", *(task.title for task in tasks.values())]
    losses = [shown.loss_curves(tasks[key], [OURS], "Of the Maxout half.") for key in PAPER]
    table = ResultTable("Test accuracy in per cent", heads, rows, note)
    return ReportSection("What each part adds", [table, *losses])


def _refinement(
    tasks: dict[str, ClassificationTask], refinement: dict[str, dict[str, Refinements]]
) -> ReportSection:
    parts: list[str | ResultTable | Figure] = [
        f"Each search refines the output layer of the same trained Maxout, from {REFINING_RUNS} "
        "seeds. With one seed, all start from the same candidates, of which one is the trained "
        "layer, and evaluate the loss equally often. A round is one evaluation for each candidate. "
        "Slime mould, dragonfly and sine cosine are from the library mealpy."
    ]
    heads = "", "Validation loss", "Test accuracy", "The paper's accuracy"
    for key, searches in refinement.items():
        task = tasks[key]
        rows = [
            [
                name,
                mean_and_deviation((losses[-1] for losses in runs.losses), 4),
                per_cent(runs.accuracies),
                _PAPER_SEARCHES[name][key],
            ]
            for name, runs in searches.items()
        ]
        unrefined = per_cent([task.results[UNREFINED].figures[0].accuracy])
        note = f"Accuracy is the whole hybrid's, in per cent. With no search it is {unrefined}."
        means = {name: np.mean(runs.losses, axis=0).tolist() for name, runs in searches.items()}
        caption = "A search is judged on the rows that it minimises over, so this can only fall."
        title = f"{task.title}: refining the Maxout"
        parts += [
            ResultTable(task.title, heads, rows, note),
            charts.curves(title, _by_round(means), "Round", "Mean validation loss", caption),
        ]
    return ReportSection("BMUJFO beside other searches, on the Maxout", parts)


def _functions(functions: dict[str, dict[str, list[float]]]) -> ReportSection:
    rows = [
        [name, *(f"{histories[search][-1]:.3g}" for search in SEARCHES)]
        for name, histories in functions.items()
    ]
    note = (
        f"In {DIMENSIONS} dimensions, with the minimum of 0 moved to a random place. Each search "
        "evaluates the function equally often."
    )
    plots = [
        charts.curves(name, _by_round(functions[name]), "Round", "Least value", log_y=True)
        for name in ("sphere", "Rastrigin")
    ]
    heads = "", *SEARCHES
    table = ResultTable(f"The least value found: median of {FUNCTION_RUNS} runs", heads, rows, note)
    return ReportSection("BMUJFO beside other searches, on standard functions", [table, *plots])


def _by_round(histories: Mapping[str, list[float]]) -> charts.Pairs:
    return {search: (range(len(values)), values) for search, values in histories.items()}
