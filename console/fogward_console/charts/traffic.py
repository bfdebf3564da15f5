"""A device's traffic over time, as three rows of bars."""

from collections.abc import Callable
from typing import NamedTuple

from fogward_agent.control import Answer
from fogward_console.charts.time_axis import ChartAxis
from fogward_core.base.text import byte_size

MIN_HEIGHT = 3.0  # percent, so that a little traffic differs from none
MIN_STEPS = 24  # or a new device would be a few wide slabs
_FILLED = 0.8  # of a step's width

_ROWS: dict[str, Callable[[float], str]] = {
    "sent": byte_size,
    "received": byte_size,
    "connections": "{:,.0f}".format,
}


class TrafficBar(NamedTuple):
    """One step of time that had traffic."""

    x: float
    height: float
    at: float
    amount: str


class TrafficRow(NamedTuple):
    """One measure. Each row has its own scale, which is full at `peak`."""

    name: str
    total: str
    peak: str
    bars: list[TrafficBar]


class TrafficChart:
    """The bars of one TrafficSeries of control.proto."""

    def __init__(self, series: Answer) -> None:
        self.step, self._start = series["step_seconds"], series["start"]
        end, steps = (
            self._start + self.step * len(series["sent"]),
            max(len(series["sent"]), MIN_STEPS),
        )
        self.axis = ChartAxis(end - self.step * steps, end)
        self.bar_width = round(100 * _FILLED / steps, 2)
        self.rows = [self._row(name, series[name]) for name in _ROWS]

    @property
    def seconds(self) -> float:
        return self.axis.end - self.axis.start

    @property
    def is_empty(self) -> bool:
        return not any(row.bars for row in self.rows)

    def _row(self, name: str, amounts: list[float]) -> TrafficRow:
        peak, written = max(amounts, default=0), _ROWS[name]
        bars = []
        for number, amount in enumerate(amounts):
            if amount:
                at, height = self._start + number * self.step, round(100 * amount / peak, 1)
                bars.append(
                    TrafficBar(self.axis.x(at), max(height, MIN_HEIGHT), at, written(amount))
                )
        return TrafficRow(name, written(sum(amounts)), written(peak), bars)
