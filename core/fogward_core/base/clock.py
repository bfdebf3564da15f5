"""Traffic time, which is the clock that the flows' own timestamps keep."""

from collections import deque

import numpy as np

from fogward_core.arrays import Floats

MAX_TRUSTED_LEAP = 60.0
MAX_USUAL_LAG = 120.0  # seconds; a record that lags by more is late
LATE_RECORDS_TO_STEP_BACK = 32


class TrafficClock:
    """A clock that shows the latest timestamp seen so far, and is robust to wrong ones.

    A leap ahead is believed once the next record agrees, so one stray stamp changes nothing.
    Records that are merely late leave the clock alone; a long run of them means that the source's
    clock was set back, and this one follows. If they were only a backlog after all, the leap back
    to the present takes no time.
    """

    def __init__(self) -> None:
        self._latest = 0.0
        self._previous_stamp: float | None = None
        self._late_records = 0
        self._offset = 0.0  # from Unix time to the scale that never goes back
        self._earlier_offsets: deque[float] = deque(maxlen=8)

    def advance(self, observed: Floats) -> tuple[Floats, Floats]:
        """For each record: the time in Unix seconds, and on a scale that never goes back."""
        if self._previous_stamp is None:
            self._latest = self._previous_stamp = float(observed[0])
        latest = np.empty(len(observed) + 1)
        latest[0], latest[1:] = self._latest, observed
        np.maximum.accumulate(latest, out=latest)
        ahead, unix = observed - latest[:-1], latest[1:]
        if ahead[ahead.argmin()] < -MAX_USUAL_LAG or ahead[ahead.argmax()] > MAX_TRUSTED_LEAP:
            return self._one_by_one(observed.tolist(), self._previous_stamp)
        self._latest, self._previous_stamp = latest.item(-1), float(observed[-1])
        self._late_records = 0
        return unix, unix + self._offset

    def _one_by_one(self, stamps: list[float], previous: float) -> tuple[Floats, Floats]:
        latest, late_records = self._latest, self._late_records
        offsets = np.full(len(stamps), self._offset)
        times: list[float] = []
        for stamp in stamps:
            if stamp < latest - MAX_USUAL_LAG:
                late_records += 1
                if late_records == LATE_RECORDS_TO_STEP_BACK:
                    offsets[len(times) :] = self._step_back(latest - stamp)
                    latest, late_records = stamp, 0
            else:
                late_records = 0
                believed = stamp if stamp <= latest + MAX_TRUSTED_LEAP else min(stamp, previous)
                if believed > latest:
                    if self._earlier_offsets and believed > latest + MAX_TRUSTED_LEAP:
                        offsets[len(times) :] = self._leap(believed - latest)
                    latest = believed
            previous = stamp
            times.append(latest)
        self._latest, self._previous_stamp, self._late_records = latest, previous, late_records
        unix = np.array(times)
        return unix, unix + offsets

    def _step_back(self, seconds: float) -> float:
        self._earlier_offsets.append(self._offset)
        self._offset += seconds
        return self._offset

    def _leap(self, seconds: float) -> float:
        """Undoes every step back that the leap is long enough to cover."""
        timeless = self._offset - seconds
        while self._earlier_offsets and self._earlier_offsets[-1] >= timeless - MAX_TRUSTED_LEAP:
            self._offset = max(self._earlier_offsets.pop(), timeless)
        return self._offset
