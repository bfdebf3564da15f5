"""Decides when a loud behaviour examines a host, so that a busy one costs little."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.behaviours.behaviour import Behaviour
from fogward_core.behaviours.recent_flows import WINDOW
from fogward_core.behaviours.registry import OF_FLOWS
from fogward_core.features.host_slots import SLOTS
from fogward_core.features.pipeline import FeatureBatch

# The weight between two examinations, at most: in any case, and after so many seconds.
MAX_WAIT, SHORT_WAIT, SHORT_WAIT_SECONDS = 16.0, 3.0, 2.0
BURST_RATE, MAX_BURST_WEIGHT = 3.0, 4.0  # weight a second, and up to what weight it is a beginning


@dataclass(slots=True)
class Suspicion:
    """The weight of one host's suspect reports for one behaviour, in one window."""

    since: float  # in traffic time
    weight: float = 0.0
    due: float = 1.0
    examined: tuple[float, float] = 0.0, 0.0  # the weight and the time at the last examination
    paced: tuple[float, float] = 0.0, 0.0  # the same, or else halfway to the first
    is_burst: bool = False  # whether the weight is still small, and came quickly

    def add(self, weight: float, time: float) -> bool:
        """Counts a report, and says whether the host is to be examined at it."""
        self.weight = weight = self.weight + weight
        if weight <= 0.5:
            self.paced = weight, time
        before, then = self.examined
        if weight < self.due and (weight < before + SHORT_WAIT or time < then + SHORT_WAIT_SECONDS):
            return False
        gained, seconds = weight - self.paced[0], time - self.paced[1]
        self.is_burst = weight < MAX_BURST_WEIGHT and gained > BURST_RATE * seconds
        self.examined = self.paced = weight, time
        return True

    def restart(self) -> None:
        """Forgets the reports so far, as a sanction or an exception has answered for them."""
        self.weight, self.due, self.examined = 0.0, 1.0, (0.0, 0.0)

    def wait(self, share: float) -> None:
        """Puts the next examination off until the weight has grown by this share."""
        self.due = self.weight + min(self.weight * share, MAX_WAIT)


class DueSuspect(NamedTuple):
    """A report at which a behaviour is to examine its sender."""

    row: int
    behaviour: Behaviour
    suspicion: Suspicion


class SuspectSchedule:
    """Picks the reports at which to examine: once their weight is 1, and then ever less often."""

    def __init__(self) -> None:
        self._suspicions: dict[tuple[bytes, Behaviour], Suspicion] = {}

    def due(self, batch: FeatureBatch, are_exempt: Callable[[Array], Mask]) -> Iterator[DueSuspect]:
        """Each report, in order. The caller tells the suspicion how long to `wait`."""
        for row, behaviour, weight, host, time in _suspect_reports(batch, are_exempt):
            suspicion = self._suspicions.get((host, behaviour))
            if suspicion is None or abs(time - suspicion.since) > WINDOW:
                suspicion = self._suspicions[host, behaviour] = Suspicion(time)
            if suspicion.add(weight, time):
                yield DueSuspect(row, behaviour, suspicion)
        if len(self._suspicions) > SLOTS:
            self._suspicions.clear()


def _suspect_reports(
    batch: FeatureBatch, are_exempt: Callable[[Array], Mask]
) -> Iterable[tuple[int, Behaviour, float, bytes, float]]:
    """The row, behaviour, weight, host and time of each report that has a weight, in order."""
    given = {b: weights for b in OF_FLOWS if (weights := b.suspects(batch)) is not None}
    if not given:
        return ()
    weights = np.array(list(given.values()), np.float32).T
    rows, which = (weights > 0).nonzero()
    if not len(rows):
        return ()
    counts = batch.spoke.take(rows) & ~are_exempt(batch.hosts.take(rows))
    rows, which = rows[counts], which[counts]
    behaviours = map(list(given).__getitem__, which.tolist())
    hosts, times = batch.hosts.take(rows).tolist(), batch.traffic_time.take(rows).tolist()
    return zip(rows.tolist(), behaviours, weights[rows, which].tolist(), hosts, times, strict=True)
