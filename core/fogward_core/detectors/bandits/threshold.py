"""The static threshold baseline of the HATS-RL paper.

Reference: "A Comparative Analysis of Self-Aware Reinforcement Learning Models for Real-Time
Intrusion Detection in Fog Networks", section 3.3.1.
"""

import math
from typing import ClassVar

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.detectors.moving_averages import Moments
from fogward_core.detectors.rewards import logistic


class Threshold:
    """An anomaly detector that stops flows whose z-score vector is long.

    It follows the moving mean and variance of the traffic, and ignores labels.

    An ordinary flow has S = ‖z‖ of about √dimension, give or take 0.7 at any dimension. The
    thresholds therefore lie `low_margin` and `high_margin` above √dimension.

    An ordinary flow is allowed (0), and an outlier is blocked (2):

    >>> Threshold(dimension=2).decide(np.array([[0.1, -0.2], [6.0, 6.0]])).action.tolist()
    [0, 2]
    """

    name: ClassVar[str] = "threshold"
    drift_alarms: ClassVar[int] = 0

    def __init__(
        self,
        dimension: int,
        seed: int = 0,
        *,
        decay: float = 0.01,
        low_margin: float = 0.25,
        high_margin: float = 1.25,
    ) -> None:
        self.dimension = dimension
        self._began_taught = False
        self._moments = Moments.standard(dimension, decay)
        self._thr_low = math.sqrt(dimension) + low_margin
        self._thr_high = math.sqrt(dimension) + high_margin

    def decide(self, features: Floats) -> Verdicts:
        features = features[:, : self.dimension]
        s = self._moments.running_z_lengths(features)
        self._moments = self._moments.after(features)
        stopped, blocked = s > self._thr_low, s > self._thr_high
        strength = np.where(blocked, 1.0, stopped * logistic(s - self._thr_low))
        action = np.select([blocked, stopped], [Action.BLOCK, Action.RATE_LIMIT], Action.ALLOW)
        return Verdicts(action.astype(np.uint8), strength, s)

    def taught(self, features: Floats) -> Mask:
        return np.full(len(features), self._began_taught)

    def mark_start(self, real_labels: bool) -> None:
        self._began_taught = real_labels

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        pass

    def save(self) -> Tensors:
        return self._moments.save("")

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        self._moments = self._moments.restored(state, "")
