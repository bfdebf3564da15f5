"""One row of the timeline, as shapes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fogward_agent.replay.decisions import KINDS
from fogward_core.arrays import Ints
from fogward_lab.report.replay.axis import TimeAxis
from fogward_lab.report.replay.summary import DecisionSpan
from fogward_lab.report.replay.timeline import FlowHistogram

WIDTH, HEIGHT = 2000, 100  # of the drawing, which is stretched to fit
MIN_BAR_WIDTH = 0.006


class DecisionBar(NamedTuple):
    """Where a span of decisions is drawn in its lane."""

    mark: DecisionSpan
    x: float  # shares of the whole width
    width: float


class LaneShapes(NamedTuple):
    """The shapes of one row of the timeline."""

    flows: str  # SVG paths
    flagged: str
    bars: list[DecisionBar]


class LaneRenderer:
    """Draws the timeline's rows on one logarithmic scale, so that a quiet device looks quiet."""

    def __init__(self, timeline: FlowHistogram, every_lane: list[int]) -> None:
        self.axis = TimeAxis(timeline.bins, timeline.width)
        self._timeline = timeline
        starts = timeline.bins * timeline.width
        starts, self._column_of = np.unique(starts - starts % self.axis.column, return_inverse=True)
        edges = self.axis.x(starts), self.axis.x(starts + self.axis.column)
        self._edges = (WIDTH * np.column_stack(edges)).round().astype(int)
        self.peak = int(self._columns(every_lane).max())

    def draw(self, lanes: list[int], marks: Iterable[DecisionSpan] = ()) -> LaneShapes:
        flows, flagged = self._columns(lanes).T
        bars = [self._bar(mark) for mark in sorted(marks, key=lambda m: KINDS.index(m.kind))]
        return LaneShapes(self._path(flows), self._path(flagged), bars)

    def _columns(self, lanes: list[int]) -> Ints:
        counts = np.zeros((len(self._edges), 2), np.int64)
        np.add.at(counts, self._column_of, self._timeline.counts(lanes))
        return counts

    def _path(self, counts: Ints) -> str:
        heights = np.ceil(HEIGHT * np.log1p(counts) / np.log1p(max(self.peak, 1))).astype(int)
        return "".join(
            f"M{left} {HEIGHT}v-{height}H{right}V{HEIGHT}"
            for (left, right), height in zip(self._edges.tolist(), heights.tolist(), strict=True)
            if height
        )

    def _bar(self, mark: DecisionSpan) -> DecisionBar:
        left, right = self.axis.x([mark.begin, mark.end]).tolist()
        return DecisionBar(mark, min(left, 1 - MIN_BAR_WIDTH), max(right - left, MIN_BAR_WIDTH))
