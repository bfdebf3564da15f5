"""Each device's traffic over a whole capture, however long that turns out to be."""

import numpy as np

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.devices.traffic import AMOUNTS, DeviceTraffic, TrafficSeries
from fogward_core.features.habits import PERIOD

MAX_STEPS = 120
# Round lengths of a step, each a multiple of the one before. Further ones are doubled.
_STEP_SECONDS = 1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400


class CaptureTraffic(DeviceTraffic):
    """The inventory's traffic, with one more series, whose steps widen to hold the capture."""

    max_backdating = PERIOD  # a replay's batches are that long

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self._seconds = _STEP_SECONDS[0]
        self._steps = range(0)  # that the columns stand for, counted from 1970
        self._whole = np.zeros((capacity, MAX_STEPS, len(AMOUNTS)), np.float32)

    def release(self, row: int) -> None:
        super().release(row)
        self._whole[row] = 0

    def merge(self, row: int, into: int) -> None:
        super().merge(row, into)
        self._whole[into] += self._whole[row]

    def add(self, rows: Ints, amounts: Array, dates: Floats | None) -> None:
        super().add(rows, amounts, dates)
        if dates is not None and len(dates):
            self._cover(int(dates.min()), int(dates.max()))
            columns = (dates // self._seconds).astype(np.int64) - self._steps.start
            np.add.at(self._whole, (rows, columns), amounts.T)

    def series(self, row: int, since: float, present: float) -> list[TrafficSeries]:
        """The usual series that show the capture's end more closely, and then the whole."""
        length = self._seconds * len(self._steps)
        closer = [each for each in self.stepped if 2 * each.seconds * each.steps <= length]
        amounts = self._whole[row, : len(self._steps)].T.astype(np.float64).round()
        whole = TrafficSeries(self._steps.start * self._seconds, self._seconds, amounts)
        finer = (each for each in closer if each.seconds < self._seconds)
        return [*(each.series(row, since, present) for each in finer), whole] if length else []

    def _cover(self, first: int, last: int) -> None:
        """Makes room for these dates beside the earlier ones."""
        starts = np.array(self._steps, np.int64) * self._seconds
        first, last = int(starts.min(initial=first)), int(starts.max(initial=last))
        seconds = self._seconds
        while last // seconds - first // seconds >= MAX_STEPS:
            seconds = next((each for each in _STEP_SECONDS if each > seconds), 2 * seconds)
        steps = range(first // seconds, last // seconds + 1)
        if (seconds, steps.start) != (self._seconds, self._steps.start):
            whole = self._whole[: self._used]
            before, whole[:] = whole.copy(), 0
            for old, new in enumerate(starts // seconds - steps.start):
                whole[:, new] += before[:, old]
        self._seconds, self._steps = seconds, steps
