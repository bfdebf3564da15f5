"""The axis of time that the charts share."""

from dataclasses import dataclass
from math import ceil

from fogward_console.local_clock import LocalClock

MAX_TICKS = 5  # as many as fit on a phone
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(each * _MINUTE for each in (1, 2, 5, 10, 15, 30)),
    *(each * _HOUR for each in (1, 2, 3, 6, 12, 24)),
)
_MARGIN = 5  # percent at each end, where a label would stick out


@dataclass(frozen=True, slots=True)
class ChartAxis:
    """An interval of time, laid across a chart's width."""

    start: float
    end: float

    def x(self, at: float) -> float:
        return round(100 * (at - self.start) / (self.end - self.start), 2)

    def ticks(self, clock: LocalClock, share: float = 1.0) -> list[tuple[float, str]]:
        """Round local times, with their positions. Midnight is labelled with its date.

        `share` is the part of a chart's width that this axis takes.
        """
        least = (self.end - self.start) / (MAX_TICKS * share)
        step = next((each for each in _STEPS if each >= least), ceil(least / _DAY) * _DAY)
        ticks = []
        for number in range(MAX_TICKS + 1):
            wall = (ceil((self.start + _offset(clock, self.start)) / step) + number) * step
            at = wall - _offset(clock, wall - _offset(clock, self.start))
            pattern = "%H:%M:%S" if step < _MINUTE else "%H:%M"
            label = clock.date(at) if wall % _DAY == 0 else clock.local(at).strftime(pattern)
            ticks.append((self.x(at), label))
        return [(x, label) for x, label in ticks if _MARGIN <= x * share <= 100 * share - _MARGIN]


def _offset(clock: LocalClock, at: float) -> float:
    offset = clock.local(at).utcoffset()
    return offset.total_seconds() if offset else 0.0
