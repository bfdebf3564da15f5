"""LinUCB with one model per action: section 3.3.2 of the paper named in `hats.py`."""

from typing import ClassVar

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.bandits.posteriors import Posteriors, best_verdicts
from fogward_core.detectors.rewards import rewards


class LinUcb:
    """Takes the action whose reward could plausibly be highest. `ridge` is the paper's λ."""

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
        self._alpha = alpha
        self._posteriors = Posteriors(dimension, ridge=ridge, intercept=intercept)

    def decide(self, features: Floats) -> Verdicts:
        expected, spread = self._posteriors.predict(features)  # equation 2
        return best_verdicts(expected + self._alpha * spread, expected)  # equation 3

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        reward = rewards(verdicts, attack)
        self._posteriors.add(features, verdicts.action, reward)  # equations 4 and 5

    def save(self) -> Tensors:
        return self._posteriors.save()

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        self._posteriors.require_usable(state)
        self._posteriors.load(state)
