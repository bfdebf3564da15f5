"""Decides when a loud behaviour examines a host, so that a busy one costs little."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.behaviours.behaviour import Behaviour
from fogward_core.behaviours.recent_flows import WINDOW
from fogward_core.behaviours.registry import BEHAVIOURS
from fogward_core.features.host_slots import SLOTS
from fogward_core.features.pipeline import FeatureBatch

# The weight between two examinations, at most: in any case, and after so many seconds.
MAX_WAIT, SHORT_WAIT, SHORT_WAIT_SECONDS = 16.0, 3.0, 2.0


@dataclass(slots=True)
class Suspicion:
    """The weight of one host's suspect reports for one behaviour, in one window."""

    since: float  # in traffic time
    weight: float = 0.0
    due: float = 1.0
    examined: tuple[float, float] = 0.0, 0.0  # the weight and the time at the last examination

    def is_due(self, time: float) -> bool:
        weight, then = self.examined
        has_waited = self.weight >= weight + SHORT_WAIT and time >= then + SHORT_WAIT_SECONDS
        return has_waited or self.weight >= self.due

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
        self._suspicions: dict[tuple[bytes, int], Suspicion] = {}

    def due(self, batch: FeatureBatch, are_exempt: Callable[[Array], Mask]) -> Iterator[DueSuspect]:
        """Each report, in order. The caller tells the suspicion how long to `wait`."""
        given = {b: weights for b in BEHAVIOURS if (weights := b.suspects(batch)) is not None}
        weights = np.array(list(given.values()), np.float32)
        rows = np.flatnonzero(weights.any(axis=0) & batch.spoke)
        if not len(rows):
            return
        rows = rows[~are_exempt(batch.hosts[rows])]
        places, which = weights[:, rows].T.nonzero()
        rows, behaviours = rows[places], list(given)
        if len(self._suspicions) > SLOTS:
            self._suspicions.clear()
        columns = rows, which, weights[which, rows], batch.hosts[rows], batch.traffic_time[rows]
        for row, index, weight, host, time in zip(*(e.tolist() for e in columns), strict=True):
            suspicion = self._suspicions.get((host, index))
            if suspicion is None or abs(time - suspicion.since) > WINDOW:
                suspicion = self._suspicions[host, index] = Suspicion(time)
            suspicion.weight += weight
            if suspicion.is_due(time):
                suspicion.examined = suspicion.weight, time
                yield DueSuspect(row, behaviours[index], suspicion)
