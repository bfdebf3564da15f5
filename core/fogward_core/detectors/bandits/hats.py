"""HATS-RL is Thompson sampling that explores more, and forgets a little, when traffic drifts.

Reference: "A Comparative Analysis of Self-Aware Reinforcement Learning Models for Real-Time
Intrusion Detection in Fog Networks", section 3.3.3. Equation numbers are that paper's.
"""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.bandits.posteriors import Posteriors, best_verdicts
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.drift import DriftAlarm
from fogward_core.detectors.rewards import rewards
from fogward_core.errors import InputError

BETA_START = 1.0
BETA_MIN = 0.6
BETA_MAX = 2.0
BETA_STEP = 0.4
_WORD = 2**64


class Hats:
    """A contextual bandit that picks each flow's action by Thompson sampling.

    It keeps a Bayesian linear model of each action's reward, draws from each posterior, and takes
    the action with the highest draw. A drift alarm raises β, which widens the posteriors, and fades
    the old evidence. It learns only about the action that it took.

    `ridge` is the paper's λ, `noise_variance` its σ² and `forgetting` the rate in equation 11.
    Each label without an alarm closes the share `beta_decay` of the gap from β down to its floor.

    It learns to stop the second kind of flow, and to allow the first:

    >>> flows, attack = np.array([[0.0], [3.0]] * 50), np.array([False, True] * 50)
    >>> detector = Hats(dimension=1)
    >>> for _ in range(10):
    ...     detector.learn(flows, detector.decide(flows), attack)
    >>> (detector.decide(flows[:2]).action > 0).tolist()
    [False, True]
    """

    name: ClassVar[str] = "hats"

    def __init__(
        self,
        dimension: int,
        seed: int = 0,
        *,
        ridge: float = 1.0,
        noise_variance: float = 0.8,
        forgetting: float = 0.02,
        beta_decay: float = 0.01,
        intercept: bool = True,
    ) -> None:
        self.dimension = dimension
        self._noise_variance = noise_variance
        self._forgetting = forgetting
        self._beta_decay = beta_decay
        self._beta = BETA_START
        self._posteriors = Posteriors(dimension, ridge=ridge, intercept=intercept)
        self._drift = DriftAlarm(dimension)
        self._random = np.random.Generator(np.random.PCG64(seed))

    @property
    def drift_alarms(self) -> int:
        return self._drift.count

    def decide(self, features: Floats) -> Verdicts:
        self._drift.see(features[:, : self.dimension])
        expected, spread = self._posteriors.predict(features)
        # Equations 16 and 23: θᵀx is normal when θ is, so draw it directly instead of θ.
        # Drawn flow by flow, so that how a stream is cut into batches does not change the draws.
        noise = self._random.standard_normal(expected.shape[::-1]).T.copy()
        sampled = expected + math.sqrt(self._beta * self._noise_variance) * spread * noise
        return best_verdicts(sampled, expected)

    def taught(self, features: Floats) -> Mask:
        return self._posteriors.taught(features)

    def mark_start(self, real_labels: bool) -> None:
        self._posteriors.mark_start(real_labels)

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        reward = rewards(verdicts, attack)
        alarms = self._drift.alarms_after(features[:, : self.dimension], reward)
        weight = None
        if len(alarms):
            # Equations 11 and 12: every alarm fades the old evidence and the rows up to its own.
            kept = 1 - self._forgetting
            self._posteriors.forget(kept ** len(alarms))
            weight = np.ones(len(features))
            for row in alarms.tolist():
                weight[: row + 1] *= kept
        self._posteriors.add(features, verdicts.action, reward, weight)  # equations 26 and 27
        self._adapt_beta(alarms, len(features))

    def _adapt_beta(self, alarms: Ints, labels: int) -> None:
        done = 0
        for row in alarms.tolist():
            self._relax_beta(row - done)
            self._beta = min(BETA_MAX, self._beta + BETA_STEP)
            done = row + 1
        self._relax_beta(labels - done)

    def _relax_beta(self, labels: int) -> None:
        if labels:
            self._beta = BETA_MIN + (self._beta - BETA_MIN) * (1 - self._beta_decay) ** labels

    def save(self) -> Tensors:
        return {
            **self._posteriors.save(),
            **self._drift.save(),
            "beta": np.array([self._beta]),
            "random": save_generator(self._random),
        }

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        require_within(state, "beta", BETA_MIN, BETA_MAX)
        self._posteriors.require_usable(state)
        random = restore_generator(state["random"])
        self._drift.load(state)  # the last step that can refuse, and the first that changes
        self._posteriors.load(state)
        self._beta, self._random = float(state["beta"][0]), random


def save_generator(generator: np.random.Generator) -> Array:
    """A generator's state as an array, so that it is saved with the model.

    That is enough for one that draws only doubles, and so never holds half a word over.
    """
    pcg = generator.bit_generator.state["state"]
    return np.array([*divmod(pcg["state"], _WORD), *divmod(pcg["inc"], _WORD)], np.uint64)


def restore_generator(words: Array) -> np.random.Generator:
    state_high, state_low, increment_high, increment_low = words.tolist()
    if increment_low % 2 == 0:  # such a generator can stick at one value
        raise InputError("the random state is damaged: its increment is even")
    bits = np.random.PCG64(0)
    state, increment = state_high * _WORD + state_low, increment_high * _WORD + increment_low
    bits.state = {**bits.state, "state": {"state": state, "inc": increment}}
    return np.random.Generator(bits)
