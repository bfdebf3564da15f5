"""LinUCB with one linear model for each action.

References: Li, Chu, Langford and Schapire (2010), "A Contextual-Bandit Approach to Personalized
News Article Recommendation". Equation numbers are from section 3.3.2 of "A Comparative Analysis of
Self-Aware Reinforcement Learning Models for Real-Time Intrusion Detection in Fog Networks".
"""

from typing import ClassVar

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.bandits.posteriors import Posteriors, best_verdicts
from fogward_core.detectors.rewards import rewards


class LinUcb:
    """A contextual bandit that takes the action with the highest upper confidence bound.

    The bound is the expected reward plus `alpha` standard deviations, so an action is tried until
    it is known to be worse. `ridge` is the paper's λ. It has no randomness, and ignores `seed`.

    It learns to stop the second kind of flow, and to allow the first:

    >>> import numpy as np
    >>> flows, attack = np.array([[0.0], [3.0]] * 50), np.array([False, True] * 50)
    >>> detector = LinUcb(dimension=1)
    >>> for _ in range(10):
    ...     detector.learn(flows, detector.decide(flows), attack)
    >>> (detector.decide(flows[:2]).action > 0).tolist()
    [False, True]
    """

    name: ClassVar[str] = "linucb"
    drift_alarms: ClassVar[int] = 0

    def __init__(
        self,
        dimension: int,
        seed: int = 0,
        *,
        alpha: float = 1.0,
        ridge: float = 1.0,
        intercept: bool = True,
    ) -> None:
        self.dimension = dimension
        self._alpha = alpha
        self._posteriors = Posteriors(dimension, ridge=ridge, intercept=intercept)

    def decide(self, features: Floats) -> Verdicts:
        expected, spread = self._posteriors.predict(features)  # equation 2
        return best_verdicts(expected + self._alpha * spread, expected)  # equation 3

    def taught(self, features: Floats) -> Mask:
        return self._posteriors.taught(features)

    def mark_start(self, real_labels: bool) -> None:
        self._posteriors.mark_start(real_labels)

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        reward = rewards(verdicts, attack)
        self._posteriors.add(features, verdicts.action, reward)  # equations 4 and 5

    def save(self) -> Tensors:
        return self._posteriors.save()

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        self._posteriors.require_usable(state)
        self._posteriors.load(state)
