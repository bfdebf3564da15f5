"""Double deep Q-learning (DDQL), as a model whose parameters can be averaged.

The state is a flow's features, which include its social context. A label tells the reward of both
actions, so nothing is ever tried out on a device.

References: van Hasselt, Guez and Silver (2016), "Deep Reinforcement Learning with Double
Q-learning". Alturfi, Mohammed and Shakir (2025), section 3, apply it to intrusion detection in the
social IoT. docs/papers.md lists where Fogward departs from them.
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
    """A Q-network that values allowing and stopping a flow, trained by double Q-learning.

    The margin is the gap between the two values: -2 if surely benign, 3 if surely an attack.

    On a gateway the discount is 0, as no verdict chooses the next flow. Without `double`, it is
    plain DQN.

    One round of training separates two kinds of flow:

    >>> flows, attack = np.array([[0, 0], [1, 1]], np.float32), np.array([False, True])
    >>> model, rows = Ddql(dimension=2), LabelledRows(flows, attack, weight=np.ones(2))
    >>> parameters = model.train(model.untrained(), rows, np.random.default_rng(0))
    >>> (model.margins(parameters[None], flows) > model.limit_from).tolist()
    [[False, True]]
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

    def train(
        self,
        parameters: Array,
        rows: LabelledRows,
        random: np.random.Generator,
        proximal: float = 0.0,
    ) -> Array:
        online, target = parameters.copy(), parameters.copy()
        adam = Adam(online)
        for step, (batch, following) in enumerate(draw_rows(rows, (self._steps, 2, BATCH), random)):
            wanted = REWARDS[rows.attack[batch].astype(int)]
            if self._discount:
                future = self._future(online, target, rows.features[following])
                wanted += self._discount * future[:, None]
                target += SOFT_UPDATE * (online - target)
            gradient = self.network.gradient(online, rows.features[batch], wanted) / BATCH
            if proximal:
                gradient += proximal * (online - parameters)
            adam.step(gradient, LEARNING_RATE * (1 - step / self._steps))
        return online

    def clipped_gradient(
        self, parameters: Array, features: Array, attack: Mask, max_norm: float
    ) -> Array:
        wide = parameters.astype(np.float64)
        return self.network.gradient(wide, features, REWARDS[attack.astype(int)], max_norm)

    def _future(self, online: Array, target: Array, states: Array) -> Array:
        """The next states' values. One network picks and the other values, to curb optimism."""
        values = self.network.values(target, states)
        picked = (self.network.values(online, states) if self._double else values).argmax(axis=1)
        return np.asarray(values[np.arange(len(states)), picked])
