"""Detects concept drift by a Page-Hinkley test on a detector's regret and uncertainty.

References: Page (1954), "Continuous Inspection Schemes". Equations 17 to 21 are from "A Comparative
Analysis of Self-Aware Reinforcement Learning Models for Real-Time Intrusion Detection in Fog
Networks", which calls this self-awareness.
"""

import math

import numpy as np

from fogward_core.arrays import Floats, Ints, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.moving_averages import Moments, moving_averages

FEATURE_DECAY, SIGNAL_DECAY = 0.01, 0.05
UNCERTAINTY_WEIGHT = 0.3  # the paper's c
TOLERANCE, ALARM_FROM = 0.01, 5.0  # its δ and τ

_LOOKAHEAD = 512  # an alarm voids the sums beyond it, so a long batch is searched in pieces


class DriftAlarm:
    """A Page-Hinkley test that raises an alarm when rewards fall or flows become unusual.

    Its signal is the moving average of regret + c · uncertainty, where uncertainty is the length
    of a flow's z-score vector. It sums how far the signal exceeds its mean by more than δ.
    When that sum passes τ, it raises an alarm and starts again.

    Right verdicts raise no alarm. A run of missed attacks soon does:

    >>> alarm, flows = DriftAlarm(dimension=1), np.ones((100, 1))
    >>> alarm.alarms_after(flows, rewards=np.full(100, 0.5)).tolist()
    []
    >>> int(alarm.alarms_after(flows, rewards=np.full(100, -5.0))[0])
    6
    """

    def __init__(self, dimension: int) -> None:
        self._moments = Moments.standard(dimension, FEATURE_DECAY)
        # A flow is standardised before it moves the moments, but its reward comes afterwards.
        self._earlier_moments = self._moments
        # Uncertainty starts at its usual size: a climb from zero would look like drift.
        self._signal = UNCERTAINTY_WEIGHT * math.sqrt(dimension)
        self._page_hinkley = 0.0
        self._signal_sum = 0.0  # since the last alarm, as is the count
        self._signal_count = 0
        self.count = 0

    @property
    def feature_mean(self) -> Floats:
        return self._moments.mean

    def see(self, features: Floats) -> None:
        """Follow the traffic. Call it with every batch that is decided."""
        if len(features):
            self._earlier_moments, self._moments = self._moments, self._moments.after(features)

    def alarms_after(self, features: Floats, rewards: Floats) -> Ints:
        """Take the rewards of some rows, and return the row numbers that raised an alarm."""
        if not len(features):
            return np.empty(0, np.int64)
        uncertainty = self._earlier_moments.z_lengths(features)
        observed = UNCERTAINTY_WEIGHT * uncertainty - np.minimum(0.0, rewards)  # equation 18
        # Equation 19. Both averages decay alike, so their sum is the average of the sum.
        signal = moving_averages(self._signal, observed, SIGNAL_DECAY)
        self._signal = float(signal[-1])

        alarms, row = [], 0
        while row < len(signal):
            alarm = self._follow_until_alarm(signal[row : row + _LOOKAHEAD])
            if alarm is None:
                row += _LOOKAHEAD
            else:
                alarms.append(row + alarm)
                row += alarm + 1
        self.count += len(alarms)
        return np.array(alarms, np.int64)

    def _follow_until_alarm(self, signal: Floats) -> int | None:
        sums = self._signal_sum + np.add.accumulate(signal)
        counts = np.arange(self._signal_count + 1.0, self._signal_count + len(signal) + 1)
        walk = np.add.accumulate(signal - sums / counts - TOLERANCE)
        # Equation 20 holds a walk at zero, which is the free walk less its deepest dip so far.
        page_hinkley = walk - np.minimum(-self._page_hinkley, np.minimum.accumulate(walk))
        first = int((page_hinkley > ALARM_FROM).argmax())
        if page_hinkley[first] > ALARM_FROM:  # equation 21
            self._page_hinkley, self._signal_sum, self._signal_count = 0.0, 0.0, 0
            return first
        self._page_hinkley, self._signal_sum = float(page_hinkley[-1]), float(sums[-1])
        self._signal_count += len(signal)
        return None

    def save(self) -> Tensors:
        return {
            **self._moments.save("drift."),
            **self._earlier_moments.save("drift.earlier_"),
            "drift.sums": np.array([self._signal, self._page_hinkley, self._signal_sum]),
            "drift.counts": np.array([self._signal_count, self.count], np.int64),
        }

    def load(self, state: Tensors) -> None:
        """Take the arrays named "drift.*". Raises InputError, and changes nothing, if unusable."""
        own = {name: array for name, array in state.items() if name.startswith("drift.")}
        require_like(own, self.save())
        require_within(own, "drift.sums", 0)
        require_within(own, "drift.counts", 0, 2**52)
        self._moments, self._earlier_moments = (
            self._moments.restored(own, "drift."),
            self._moments.restored(own, "drift.earlier_"),
        )
        self._signal, self._page_hinkley, self._signal_sum = own["drift.sums"].tolist()
        self._signal_count, self.count = own["drift.counts"].tolist()
