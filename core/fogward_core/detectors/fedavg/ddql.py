"""Double deep Q-learning, from section 3 of the paper that docs/fedavg.md names.

The state is a flow's features, which include its social context. A label tells the reward of
both actions, so nothing is ever tried out on a device.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.detectors.fedavg.model import draw_rows
from fogward_core.detectors.fedavg.q_network import Adam, QNetwork
from fogward_core.detectors.labelled_rows import LabelledRows

REWARDS = np.array([[1, -1], [-2, 1]], np.float32)  # benign, attack; by allow, stop
LEARNING_RATE = 5e-4  # faster, and a node unlearns in one round what its peers taught
SOFT_UPDATE = 0.01
STEPS, BATCH = 100, 64


class Ddql:
    """The margin is the gap between the two values: -2 if surely benign, 3 if surely an attack.

    On a gateway the discount is 0, as no verdict chooses the next flow. Without `double`, it is
    plain DQN.
    """

    radius: ClassVar[float] = 4.0
    limit_from: ClassVar[float] = 0.5
    block_from: ClassVar[float] = 2.0

    def __init__(
        self, dimension: int, discount: float = 0.0, double: bool = True, steps: int = STEPS
    ) -> None:
        self.network = QNetwork(dimension)
        self._discount, self._double, self._steps = discount, double, steps

    def untrained(self) -> Array:
        return self.network.initial()

    def margins(self, models: Array, features: Array) -> Array:
        return np.stack([np.diff(self.network.values(each, features))[:, 0] for each in models])

    def train(self, parameters: Array, rows: LabelledRows, random: np.random.Generator) -> Array:
        online, target = parameters.copy(), parameters.copy()
        adam = Adam(online)
        for step, (batch, following) in enumerate(draw_rows(rows, (self._steps, 2, BATCH), random)):
            wanted = REWARDS[rows.attack[batch].astype(int)]
            if self._discount:
                future = self._future(online, target, rows.features[following])
                wanted += self._discount * future[:, None]
                target += SOFT_UPDATE * (online - target)
            gradient = self.network.gradient(online, rows.features[batch], wanted)
            adam.step(gradient / BATCH, LEARNING_RATE * (1 - step / self._steps))
        return online

    def clipped_gradient(
        self, parameters: Array, features: Array, attack: Mask, max_norm: float
    ) -> Array:
        wide = parameters.astype(np.float64)
        return self.network.gradient(wide, features, REWARDS[attack.astype(int)], max_norm)

    def _future(self, online: Array, target: Array, states: Array) -> Array:
        """One network picks and the other values, so that neither's error is picked for."""
        values = self.network.values(target, states)
        picked = (self.network.values(online, states) if self._double else values).argmax(axis=1)
        return np.asarray(values[np.arange(len(states)), picked])
