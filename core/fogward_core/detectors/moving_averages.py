"""Exponential moving averages over a batch, equal to taking its rows one at a time."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from fogward_core.arrays import Floats, Tensors
from fogward_core.detectors.bounds import MAX_SUM, bounded, require_within

# A column that has been constant would otherwise turn its first change into an endless z-score.
MIN_DEVIATION = 0.05

_MAX_RUN = 1024


@lru_cache(maxsize=16)
def _powers(decay: float) -> Floats:
    """(1 - decay) to the power 0, 1, 2, ..., for as long as it is safe to divide by."""
    length = min(_MAX_RUN, math.ceil(-100 / math.log1p(-decay)))
    return (1 - decay) ** np.arange(length + 1.0)


@lru_cache(maxsize=16)
def _weights(decay: float) -> Floats:
    """What each value of the longest run counts for in the last average, oldest first."""
    return decay * _powers(decay)[-2::-1]


def moving_averages(start: Floats | float, values: Floats, decay: float) -> Floats:
    """The result of each step of `average += decay * (value - average)`, along the last axis."""
    powers, steps = _powers(decay), values.shape[-1]
    if steps < len(powers):
        kept = powers[1 : steps + 1]
        return kept * (start + decay * np.add.accumulate(values / kept, axis=-1))
    early = moving_averages(start, values[..., : steps // 2], decay)
    late = moving_averages(early[..., -1:], values[..., steps // 2 :], decay)
    return np.concatenate([early, late], axis=-1)


def _precision(variance: Floats) -> Floats:
    return 1 / np.maximum(variance, MIN_DEVIATION**2)


@dataclass(frozen=True, slots=True, eq=False)
class Moments:
    """The moving mean and variance of each column. For one row, with offset = row - mean:

    mean += decay * offset
    variance = (1 - decay) * (variance + decay * offset**2)
    """

    mean: Floats
    variance: Floats
    decay: float

    @classmethod
    def standard(cls, dimension: int, decay: float) -> Self:
        return cls(np.zeros(dimension), np.ones(dimension), decay)

    def after(self, features: Floats) -> Self:
        """The moments after all rows, from two weighted sums."""
        rows, weights = len(features), _weights(self.decay)
        if rows > len(weights):
            return self.after(features[: rows // 2]).after(features[rows // 2 :])
        weights = weights[len(weights) - rows :]
        offsets = bounded(features) - self.mean
        shift = weights.dot(offsets)
        offsets *= offsets
        squares = (1 - self.decay) ** rows * self.variance + weights.dot(offsets)
        return type(self)(self.mean + shift, np.abs(squares - shift * shift), self.decay)

    def z_lengths(self, features: Floats) -> Floats:
        """The length of each row's z-score vector (equation 17) against these moments."""
        offsets = bounded(features) - self.mean
        lengths: Floats = np.sqrt((offsets * offsets).dot(_precision(self.variance)))
        return lengths

    def running_z_lengths(self, features: Floats) -> Floats:
        """The same, but each row against the moments that the rows before it have left."""
        columns = bounded(features).T
        squares = np.square(columns - self._before_each(self.mean, columns))
        variances = self._before_each(self.variance, (1 - self.decay) * squares)
        lengths: Floats = np.sqrt((squares * _precision(variances)).sum(axis=0))
        return lengths

    def _before_each(self, start: Floats, columns: Floats) -> Floats:
        first = start[:, None]
        return np.hstack([first, moving_averages(first, columns, self.decay)])[:, :-1]

    def save(self, prefix: str) -> Tensors:
        return {f"{prefix}mean": self.mean.copy(), f"{prefix}variance": self.variance.copy()}

    def restored(self, state: Tensors, prefix: str) -> Self:
        """The saved moments, from a state whose shapes have been checked."""
        mean, variance = f"{prefix}mean", f"{prefix}variance"
        require_within(state, mean, -MAX_SUM)
        require_within(state, variance, 0)
        return type(self)(state[mean].copy(), state[variance].copy(), self.decay)
