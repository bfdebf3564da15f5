"""F-HATS-RL is HATS-RL whose nodes mix their sums (A, b) with a peer's.

Reference: "A Comparative Analysis of Self-Aware Reinforcement Learning Models for Real-Time
Intrusion Detection in Fog Networks", section 3.3.4. Equation numbers are that paper's.
"""

import math
from typing import ClassVar

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bounds import MAX_FEATURE, MAX_SUM, bounded, require_within


class FederatedHats(Hats):
    """A `Hats` detector that also learns from its peers' summaries.

    A peer's summary weighs more the nearer this node's traffic is to the group's.

    No node sees the group's mean, so each keeps an estimate: its own mean plus an offset. A swap
    moves both estimates to their midpoint, which leaves the offsets summing to zero and so draws
    all estimates to the true mean. A lost reply breaks that sum; `offset_leak` heals it.

    The caller picks the peers and the times. Other keywords are those of `Hats`.

    A node that has had no label learns of an attack from a peer:

    >>> flows, attack = np.array([[0.0], [3.0]] * 50), np.array([False, True] * 50)
    >>> detector = FederatedHats(dimension=1)
    >>> for _ in range(10):
    ...     detector.learn(flows, detector.decide(flows), attack)
    >>> newcomer = FederatedHats(dimension=1)
    >>> newcomer.merge("peer", detector.export())
    >>> (newcomer.decide(flows[:2]).score > 0).tolist()
    [False, True]
    """

    name: ClassVar[str] = "fhats"

    def __init__(
        self,
        dimension: int,
        seed: int = 0,
        *,
        w_min: float = 0.1,
        w_max: float = 0.6,
        tau_w: float = 0.5,
        offset_leak: float = 0.02,
        intercept: bool = True,
        **hats_settings: float,
    ) -> None:
        super().__init__(dimension, seed, intercept=intercept, **hats_settings)
        self._w_min, self._w_max, self._tau_w = w_min, w_max, tau_w
        self._offset_leak = offset_leak
        self._group_offset = np.zeros(dimension)

    def export(self) -> Tensors:
        group_mean = bounded(self._drift.feature_mean + self._group_offset)
        return {**self._posteriors.export(), "group_mean": group_mean.astype(np.float32)}

    def merge(self, origin: str, summary: Tensors) -> None:
        require_like(summary, self.export())
        require_within(summary, "group_mean", -MAX_FEATURE, MAX_FEATURE)
        self._posteriors.require_usable(summary)

        peer_offset = summary["group_mean"] - self._drift.feature_mean
        self._group_offset = (1 - self._offset_leak) * (self._group_offset + peer_offset) / 2
        d = float(np.linalg.norm(self._group_offset))
        w = self._w_min + (self._w_max - self._w_min) * math.exp(-d / self._tau_w)
        self._posteriors.mix(summary, w)  # equations 30 and 31

    def save(self) -> Tensors:
        return {**super().save(), "group_offset": self._group_offset.copy()}

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        require_within(state, "group_offset", -MAX_SUM)
        super().load(state)
        self._group_offset = state["group_offset"].copy()
