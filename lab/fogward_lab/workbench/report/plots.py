"""The plots of an experiment's result. An arm has the same colour in all of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.report import charts
from fogward_lab.report.document import Figure
from fogward_lab.workbench.report.tables import (
    ARM_TITLES,
    FIGURE_TITLES,
    first_seed,
    node_title,
    swept_labels,
)
from fogward_lab.workbench.results import ArmResult, Interval, PointResult

MAX_LINES = 2 * len(charts.COLOURS)
MAX_CLASSES = len(charts.STACK_COLOURS) - 2  # besides the benign rows and the rest

Kind = Literal["by_round", "over_stream"]


def curves(point: PointResult, kind: Kind, figures: Sequence[str]) -> Iterator[Figure]:
    """A plot for each figure. By round, an arm that is trained at once is a level line."""
    rounds = getattr(point.federated, kind).rounds

    def line(arm: ArmResult | None, figure: str) -> tuple[Sequence[int], Floats]:
        if arm and (own := getattr(arm, kind)).rounds:
            return own.rounds, _per_cent(own.figures[figure])
        level = arm.interval(figure) if arm and kind == "by_round" else None
        return rounds, _per_cent([level] * len(rounds))

    for figure in figures:
        lines = {title: line(point.arms.get(name), figure) for name, title in ARM_TITLES.items()}
        if _has_values([values for _, values in lines.values()]):
            where = "by round" if kind == "by_round" else "over the stream"
            yield charts.bands(f"{FIGURE_TITLES[figure]} {where}", lines, "Round", "Per cent")


def class_mix(point: PointResult) -> Figure:
    nodes, totals = first_seed(point), Counter[str]()
    for node in nodes:
        totals.update(node.classes)
    benign = next(iter(totals))
    attacks = [name for name, rows in totals.most_common() if name != benign and rows]
    layers = {
        name: [node.classes.get(name, 0) for node in nodes]
        for name in (benign, *attacks[:MAX_CLASSES])
    }
    if rest := attacks[MAX_CLASSES:]:
        rows = [sum(node.classes.get(name, 0) for name in rest) for node in nodes]
        layers[rest[0] if len(rest) == 1 else f"{len(rest)} other families"] = rows
    return charts.stacked("Each node's classes", list(map(node_title, nodes)), layers, "Rows")


def node_accuracy(point: PointResult) -> Figure:
    nodes = [node for node in first_seed(point) if not node.liar]

    def accuracy(scores: Mapping[str, float | None] | None) -> Interval | None:
        return Interval.of([scores["accuracy"]] if scores else [])

    series = {
        ARM_TITLES[arm]: _per_cent([accuracy(getattr(node, arm)) for node in nodes])
        for arm in ("federated", "alone")
    }
    names = [node.name for node in nodes]
    return charts.intervals("Each honest node's accuracy", names, series, "", "Per cent")


def bytes_sent(point: PointResult) -> Figure:
    nodes = first_seed(point)
    sent = {"Sent": [node.sent_bytes / 1000 for node in nodes]}
    return charts.stacked("Bytes sent", list(map(node_title, nodes)), sent, "Kilobytes")


def against_key(points: Sequence[PointResult], key: str, figure: str) -> Iterator[Figure]:
    """A figure against one swept key: of every arm, or of the fleet at each of the other values."""
    groups: dict[str, dict[str, PointResult]] = defaultdict(dict)
    for point, labels in zip(points, swept_labels(points), strict=True):
        tick = labels.pop(key)
        others = (
            text if isinstance(point.swept[name], str) else f"{name} = {text}"
            for name, text in labels.items()
        )
        groups[", ".join(others)][tick] = point
    ticks = list(next(iter(groups.values())))

    def line(group: Mapping[str, PointResult], name: str) -> Floats:
        arms = [group[tick].arms.get(name) for tick in ticks]
        return _per_cent([arm.interval(figure) if arm else None for arm in arms])

    caption = ""
    if len(groups) == 1:
        (group,) = groups.values()
        series = {title: line(group, name) for name, title in ARM_TITLES.items()}
    else:
        series = {name: line(groups[name], "federated") for name in list(groups)[:MAX_LINES]}
        caption = "The federated nodes, at each value of the other keys."
        if len(groups) > MAX_LINES:
            caption += f" These are the first {MAX_LINES} of {len(groups)}; the tables have all."
    if len(ticks) > 1 and _has_values(list(series.values())):
        is_number = all(isinstance(point.swept[key], int | float) for point in points)
        title = f"{FIGURE_TITLES[figure]} against {key}"
        yield charts.intervals(title, ticks, series, key, "Per cent", caption, joined=is_number)


def _per_cent(intervals: Sequence[Interval | None]) -> Floats:
    """A row of mean, low and high for each interval, with NaN where there is none."""
    rows = [(it.mean, it.low, it.high) if it else (np.nan,) * 3 for it in intervals]
    return np.multiply(100.0, rows).reshape(-1, 3)


def _has_values(lines: Sequence[Floats]) -> bool:
    return any(np.isfinite(line).any() for line in lines)
