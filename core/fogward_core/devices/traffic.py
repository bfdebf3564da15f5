"""How much each device has sent and received: in all, and step by step."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Tensors, distinct

AMOUNTS = "sent", "received", "connections"
# The seconds of a step, and the number of steps: five minutes, two hours, a day and a week.
SERIES = (10.0, 30), (300.0, 24), (1800.0, 48), (21_600.0, 28)
MAX_LAG = 600.0  # a date further back means that the clock was set back

_MAX_ROOT = float(np.finfo(np.float16).max)


class TrafficSeries(NamedTuple):
    """One device's traffic in equal steps of time, the oldest first."""

    start: float  # Unix seconds
    step_seconds: float
    amounts: Floats  # a row for each of AMOUNTS


class SteppedTraffic:
    """All devices' traffic in the latest steps of one length.

    A finished step is kept as the cube root of each amount in 16 bits, which is right to 0.2%.
    Only the rows in use are ever touched, so a small site pays for no more.
    """

    def __init__(self, capacity: int, seconds: float, steps: int) -> None:
        self.seconds, self.steps = seconds, steps
        self.step = 0  # that is under way, counted from 1970
        self.current = np.zeros((capacity, len(AMOUNTS)), np.float32)
        self.finished = np.zeros((capacity, len(AMOUNTS), steps), np.float16)  # a ring, by step

    def enter(self, date: float, used: int) -> None:
        step, ring = int(date // self.seconds), self.finished[:used]
        if step > self.step:
            ring[:, :, self.step % self.steps] = _packed(self.current[:used])
            if step == self.step + 1:
                ring[:, :, step % self.steps] = 0
            else:
                skipped = np.arange(max(self.step + 1, step - self.steps + 1), step + 1)
                ring[:, :, skipped % self.steps] = 0
            self.current[:used] = 0
            self.step = step
        elif date < self.step * self.seconds - MAX_LAG:  # what has been moves back with the clock
            ring[:] = np.roll(ring, (step - self.step) % self.steps, axis=2)
            self.step = step

    def series(self, row: int, since: float, present: float) -> TrafficSeries:
        """It leaves out the empty steps before `since`."""
        last = max(int(present // self.seconds), self.step)
        steps = np.arange(last - self.steps + 1, last + 1)
        amounts = _unpacked(self.finished[row][:, steps % self.steps])
        amounts[:, steps == self.step] = self.current[row][:, None]
        amounts[:, steps > self.step] = 0
        first = (amounts.any(axis=0) | (steps >= min(since // self.seconds, last))).argmax()
        start = steps.item(first) * self.seconds
        return TrafficSeries(start, self.seconds, amounts[:, first:].round())


class DeviceTraffic:
    """A row of totals and of series for each device of the inventory."""

    max_backdating = 0.0  # seconds by which a flow's own date may put it before its batch

    def __init__(self, capacity: int) -> None:
        self.totals = np.zeros((capacity, len(AMOUNTS)))
        self.stepped = [SteppedTraffic(capacity, *each) for each in SERIES]
        self._used = 0
        self._free: list[int] = []

    def new_row(self) -> int:
        if not self._free:
            self._free.append(self._used)
            self._used += 1
        return self._free.pop()

    def release(self, row: int) -> None:
        self.totals[row] = 0
        for each in self.stepped:
            each.current[row] = each.finished[row] = 0
        self._free.append(row)

    def merge(self, row: int, into: int) -> None:
        """Adds one row to another."""
        self.totals[into] += self.totals[row]
        for each in self.stepped:
            each.current[into] += each.current[row]
            each.finished[into] = _packed(_unpacked(each.finished[[row, into]]).sum(axis=0))

    def add(self, rows: Ints, amounts: Array, dates: Floats | None) -> None:
        """`amounts` has a row for each of AMOUNTS. Without dates, they count in no series."""
        used = self._used
        self.totals[:used] += (sums := _sums(rows, amounts, used))
        if dates is None or not len(dates):
            return
        first, last = float(dates.min()), float(dates.max())
        for each in self.stepped:
            if first // each.seconds == last // each.seconds:  # as it nearly always is
                each.enter(last, used)
                each.current[:used] += sums
                continue
            steps = np.floor(dates / each.seconds)  # ten times as fast as //
            for step in distinct(steps[steps > last // each.seconds - each.steps]).tolist():
                within = (steps == step).nonzero()[0]
                each.enter(float(dates[within].max()), used)
                each.current[:used] += _sums(rows[within], amounts.take(within, axis=1), used)

    def series(self, row: int, since: float, present: float) -> list[TrafficSeries]:
        return [each.series(row, since, present) for each in self.stepped]

    def save(self, rows: list[int]) -> Tensors:
        steps = np.array([each.step for each in self.stepped], np.float64)
        return {"steps": steps} | {name: each[rows] for name, each in self._arrays().items()}

    def load(self, saved: Tensors, places: list[int], rows: list[int]) -> None:
        """Puts some rows of what `save` gave into rows of this table."""
        for name, array in self._arrays().items():
            array[rows] = saved[name][places].clip(0)
        for each, step in zip(self.stepped, saved["steps"].tolist(), strict=True):
            each.step = int(step)

    def _arrays(self) -> Tensors:
        arrays: Tensors = {"totals": self.totals}
        for each in self.stepped:
            arrays[f"current.{each.seconds:.0f}"] = each.current
            arrays[f"finished.{each.seconds:.0f}"] = each.finished
        return arrays


def _sums(rows: Ints, amounts: Array, used: int) -> Array:
    return np.array([np.bincount(rows, each, used) for each in amounts]).T


def _packed(amounts: Array) -> Array:
    roots: Array = np.minimum(np.cbrt(amounts), _MAX_ROOT)
    return roots


def _unpacked(roots: Array) -> Floats:
    return roots.astype(np.float64) ** 3
