"""Draws the timeline: its axis, from which long silences are cut, and a lane for each host."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fogward_agent.replay.decisions import RESPONSES
from fogward_console.charts.time_axis import ChartAxis
from fogward_console.local_clock import LocalClock
from fogward_console.report.summary import DecisionSpan, FlowHistogram
from fogward_core.arrays import Floats, Ints

MAX_COLUMNS = 320
MAX_CUTS, MIN_CUT_SECONDS = 3, 6 * 3600
MIN_SEGMENT_SHARE, MIN_COLUMNS = 0.35, 24  # of the time shown; room for a label on a phone
CUT_SHARE = 0.02

WIDTH, HEIGHT = 2000, 100  # of the drawing, which is stretched to fit
MIN_BAR_WIDTH = 0.006


class AxisSegment(NamedTuple):
    """A stretch of time that is shown without a cut, and its place on the axis."""

    begin: int  # Unix seconds
    end: int
    left: float  # shares of the whole width
    right: float


class TimeAxis:
    """The timeline's horizontal axis, which maps times to shares of its width."""

    def __init__(self, bins: Ints, width: int) -> None:
        """`bins` and `width` are those of a timeline that has traffic."""
        stretches = _stretches(np.sort(bins) * width, width)
        busy = sum(end - begin for begin, end in stretches)
        self.column = width  # seconds
        while busy > MAX_COLUMNS * self.column:
            self.column *= 2
        least = max(int(MIN_SEGMENT_SHARE * busy), MIN_COLUMNS * self.column)
        spans = []
        for begin, end in stretches:
            reach = max(end, begin + least)
            spans.append((begin - begin % self.column, reach + -reach % self.column))
        shown = sum(end - begin for begin, end in spans)
        self._scale = (1 - CUT_SHARE * (len(spans) - 1)) / shown
        self.pieces: list[AxisSegment] = []
        for begin, end in spans:
            left = self.pieces[-1].right + CUT_SHARE if self.pieces else 0.0
            self.pieces.append(AxisSegment(begin, end, left, left + (end - begin) * self._scale))

    def x(self, at: Floats | Ints | list[float]) -> Floats:
        """The place of each time, from 0 to 1. Times that are not shown go to the edge."""
        moments = [moment for piece in self.pieces for moment in (piece.begin, piece.end)]
        places = [place for piece in self.pieces for place in (piece.left, piece.right)]
        return np.asarray(np.interp(at, moments, places))

    def ticks(self, clock: LocalClock) -> list[tuple[float, str]]:
        """Those of each piece's own axis, as percentages of the whole width."""
        ticks = []
        for begin, end, left, right in self.pieces:
            middle = 50.0, clock.time((begin + end) / 2)  # for a piece that has no round time
            for x, label in ChartAxis(begin, end).ticks(clock, share=right - left) or [middle]:
                ticks.append((round(100 * left + x * (right - left), 2), label))
        return ticks


def _stretches(starts: Ints, width: int) -> list[tuple[int, int]]:
    """The spans to show. A silence is cut if it is longer than all that remains to be shown."""
    silences = np.diff(starts) - width
    cuts = np.argsort(silences)[::-1][:MAX_CUTS]
    whole = starts[-1] + width - starts[0]
    while len(cuts) and silences[cuts[-1]] <= max(MIN_CUT_SECONDS, whole - silences[cuts].sum()):
        cuts = cuts[:-1]
    return [(int(each[0]), int(each[-1]) + width) for each in np.split(starts, np.sort(cuts) + 1)]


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
        bars = [
            self._bar(mark) for mark in sorted(marks, key=lambda m: RESPONSES.index(m.response))
        ]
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
