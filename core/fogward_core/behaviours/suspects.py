"""Decides when a loud behaviour examines a host, so that a busy one costs little."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.behaviours.behaviour import Behaviour
from fogward_core.behaviours.registry import BEHAVIOURS
from fogward_core.features.host_slots import SLOTS
from fogward_core.features.pipeline import FeatureBatch

MAX_REPORTS_BETWEEN = 256
MAX_SECONDS_BETWEEN = 120.0
IDLE_SECONDS = 600.0  # without a suspect report, after which the count starts again


@dataclass(slots=True)
class Suspicion:
    """One behaviour's count of one host's suspect reports."""

    examined: float  # in traffic time
    reports: int = 0
    due: int = 1

    def wait(self, share: float) -> None:
        """Puts the next examination off until the reports have grown by this share."""
        self.due = self.reports + min(int(self.reports * share) + 1, MAX_REPORTS_BETWEEN)


class DueSuspect(NamedTuple):
    """A report at which a behaviour is to examine its sender."""

    row: int
    behaviour: Behaviour
    suspicion: Suspicion


class SuspectSchedule:
    """Picks the reports at which to examine: the first suspect one, and then ever fewer."""

    def __init__(self) -> None:
        self._suspicions: dict[bytes, dict[Behaviour, Suspicion]] = {}

    def due(self, batch: FeatureBatch, are_exempt: Callable[[Array], Mask]) -> Iterator[DueSuspect]:
        """Each report, in order. The caller tells the suspicion how long to `wait`."""
        masks = {b: mask for b in BEHAVIOURS if (mask := b.suspects(batch)) is not None}
        rows, which = (np.array(list(masks.values())) & batch.spoke).T.nonzero()
        if not len(rows):
            return
        counts = ~are_exempt(batch.hosts[rows])
        rows, which = rows[counts], which[counts]
        if len(self._suspicions) > SLOTS:
            self._suspicions.clear()
        behaviours = list(masks)
        columns = rows, which, batch.hosts[rows], batch.traffic_time[rows]
        for row, index, host, time in zip(*(each.tolist() for each in columns), strict=True):
            behaviour, held = behaviours[index], self._suspicions.setdefault(host, {})
            suspicion = held.get(behaviour)
            if suspicion is None or abs(time - suspicion.examined) > IDLE_SECONDS:
                suspicion = held[behaviour] = Suspicion(time)
            suspicion.reports += 1
            if (
                suspicion.reports >= suspicion.due
                or time > suspicion.examined + MAX_SECONDS_BETWEEN
            ):
                suspicion.examined = time
                yield DueSuspect(row, behaviour, suspicion)
