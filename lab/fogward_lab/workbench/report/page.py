"""Puts an experiment's report together, and writes it."""

from collections.abc import Iterator
from pathlib import Path

from fogward_lab.report.document import Figure, LabReport, Listing, ReportSection, check_out, write
from fogward_lab.report.table import ResultTable
from fogward_lab.workbench.experiment import Experiment, NamedObject
from fogward_lab.workbench.experiment_file import to_toml
from fogward_lab.workbench.report import tables
from fogward_lab.workbench.results import CURVE_FIGURES, ExperimentResult, PointResult

MAX_DETAILED_POINTS = 12  # each has its own plots, which take a second to draw
_SWEEP_FIGURES = "accuracy", "mcc", "recall", "false_positive_rate"
_TOPOLOGIES = {"gossip": "by gossip", "server": "through a server", "tiers": "through tiers"}
_BANDS = "A band is the 95% confidence interval over the seeds."
_COMMAND = "fogward federate experiment.toml"


def save_report(result: ExperimentResult, path: str | Path, command: str = _COMMAND) -> None:
    """Writes the HTML page, and its JSON beside it."""
    check_out(path := Path(path))
    write(report_of(result, command, path.parent), path)


def report_of(result: ExperimentResult, command: str, folder: Path = Path()) -> LabReport:
    """The report of a result, for a page that will lie in `folder`."""
    points, first = result.points, result.points[0]
    detectors = dict.fromkeys(Path(point.experiment.detector).name for point in points)
    datasets = dict.fromkeys(_data_name(point.experiment) for point in points)
    return LabReport(
        f"Federating {', '.join(detectors)} on {', '.join(datasets)}",
        summary(result),
        command,
        tables.sweep_table(points, "accuracy") if first.swept else tables.headline(first),
        _sections(result, folder),
        result.findings(),
        " ".join(f"{each[:1].upper()}{each[1:].rstrip('.')}." for each in result.remarks),
    )


def terminal_table(result: ExperimentResult) -> ResultTable:
    """The report's first table, narrow enough for a terminal."""
    if result.experiment.sweep:
        return tables.sweep_table(result.points, "accuracy")
    return tables.headline(result.points[0], intervals=["accuracy"])


def summary(result: ExperimentResult) -> str:
    if len(points := result.points) == 1:
        return _point_summary(points[0])
    ranked = sorted(
        (point.federated.mean("accuracy") or 0.0, tables.in_words(labels))
        for point, labels in zip(points, tables.swept_labels(points), strict=True)
    )
    low, high = (f"{accuracy:.2%} ({where})" for accuracy, where in (ranked[0], ranked[-1]))
    return f"Over {len(points)} combinations, the fleet's accuracy runs from {low} to {high}."


def _data_name(experiment: Experiment) -> str:
    if experiment.dataset == "csv" and len(experiment.train) == 1:
        return experiment.train[0].name
    return experiment.dataset or "captures"


def _point_summary(point: PointResult) -> str:
    experiment, nodes = point.experiment, len(tables.first_seed(point))
    liars = f", {experiment.liars} of them lying," if experiment.liars else ""
    words = {"alone": "alone", "central": "centrally", "best_central": "for the best central model"}
    others = [
        f"{point.arms[name].mean('accuracy'):.2%} {text}"
        for name, text in words.items()
        if name in point.arms
    ]
    listed = " and ".join(filter(None, [", ".join(others[:-1]), *others[-1:]]))
    return (
        f"A fleet of {nodes}{liars} sharing {_TOPOLOGIES[experiment.topology]} reaches an accuracy "
        f"of {point.federated.mean('accuracy'):.2%}{f', against {listed}' if listed else ''}."
    )


def _sections(result: ExperimentResult, folder: Path) -> Iterator[ReportSection]:
    if result.experiment.sweep:
        yield from _sweep_sections(result.points)
    else:
        yield from _point_sections(result.points[0])
    how = "Save this as experiment.toml beside the report, and give that file to fogward federate."
    named = (name for it in result.points for name in (it.experiment.detector, it.experiment.rule))
    if objects := dict.fromkeys(name for name in named if isinstance(name, NamedObject)):
        how += f" First write FILE.py:NAME in place of what Python gave: {', '.join(objects)}."
    yield ReportSection("Run it again", [how, Listing(to_toml(result.experiment, folder))])


def _point_sections(point: PointResult) -> Iterator[ReportSection]:
    from fogward_lab.workbench.report import plots  # matplotlib takes a second to load

    bands = [_BANDS] if point.experiment.seeds > 1 else []
    rows = min(point.experiment.curve_rows, point.test_rows)
    by_round = " ".join(
        [f"The nodes are scored on {rows:,} of the test rows as they learn.", *bands]
    )
    if drawn := list(plots.curves(point, "by_round", CURVE_FIGURES)):
        yield ReportSection("By round", [by_round, *drawn])
    stream = (
        "Each node judges the rows that reach it in a round, before it learns from them. They are "
        "its own traffic, so a node alone can lead here and still miss what only its peers meet."
    )
    drawn = list(plots.curves(point, "over_stream", CURVE_FIGURES))
    yield ReportSection("Over the stream", [" ".join([stream, *bands]), *drawn])
    nodes = plots.class_mix(point), plots.node_accuracy(point), tables.node_table(point)
    yield ReportSection("Each node", nodes)
    yield ReportSection("Bytes sent", [_bytes_sent(point), plots.bytes_sent(point)])


def _sweep_sections(points: list[PointResult]) -> Iterator[ReportSection]:
    from fogward_lab.workbench.report import plots

    for key in points[0].swept:
        drawn = [it for figure in _SWEEP_FIGURES for it in plots.against_key(points, key, figure)]
        if drawn:
            yield ReportSection(f"Against {key}", drawn)
    more: list[str | ResultTable] = [tables.sweep_table(points, it) for it in _SWEEP_FIGURES[1:]]
    if len(points) > MAX_DETAILED_POINTS:
        more.append(f"The first {MAX_DETAILED_POINTS} follow in detail, and the JSON has them all.")
    yield ReportSection("Every combination", more)
    for point, labels in zip(
        points[:MAX_DETAILED_POINTS], tables.swept_labels(points), strict=False
    ):
        parts: list[str | ResultTable | Figure] = [_point_summary(point), tables.headline(point)]
        parts += plots.curves(point, "by_round", ["accuracy"])
        parts += plots.curves(point, "over_stream", ["accuracy"])
        parts += plots.class_mix(point), plots.node_accuracy(point), tables.node_table(point)
        yield ReportSection(f"With {tables.in_words(labels)}", parts)


def _bytes_sent(point: PointResult) -> str:
    total = point.federated.sent_bytes
    return (
        f"In one run, all nodes and aggregators send {tables.size(total)}, which is "
        f"{tables.size(total / point.experiment.rounds)} a round. That counts the messages, "
        f"without TLS and TCP/IP. The plot shows seed {point.experiment.seed}."
    )
