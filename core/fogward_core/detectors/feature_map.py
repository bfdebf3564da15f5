"""The fixed nonlinear map that lets a linear model separate what a line cannot."""

import hashlib
from collections.abc import Callable
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors, constant

WIDTH = 128  # a summary's size is quadratic in this
MIN_HINGES = 32
MAX_INPUT = 100.0

_MAX_ROWS = 1024  # whose hinges fit the processor's cache
_LOWEST, _ZERO, _HIGHEST = (constant(each, np.float32) for each in (-MAX_INPUT, 0, MAX_INPUT))


class FeatureMap:
    """Maps features x to a constant, x itself, and hinges max(0, slope · x + offset)."""

    def __init__(self, slopes: Floats, offsets: Floats) -> None:
        self._slopes, self._offsets = slopes, offsets
        self._singles = slopes.astype(np.float32), offsets.astype(np.float32)
        self.width = 1 + sum(slopes.shape)

    @staticmethod
    def hinges_for(dimension: int) -> int:
        return max(WIDTH - 1 - dimension, MIN_HINGES)

    @classmethod
    def blank(cls, dimension: int) -> Self:
        """A map of zeros, which shows the shape that a map must have."""
        hinges = cls.hinges_for(dimension)
        return cls(np.zeros((dimension, hinges)), np.zeros(hinges))

    @classmethod
    def random(cls, dimension: int) -> Self:
        """Hinges through random points of the unit cube, for when there is no prior."""
        # Every node must draw the same map, and only this generator's stream is frozen for good.
        random = np.random.RandomState(1)
        shape = dimension, cls.hinges_for(dimension)
        slopes = random.normal(0, 4 / np.sqrt(dimension), shape).round(4)
        return cls(slopes, -(slopes * random.uniform(0, 1, shape)).sum(axis=0).round(4))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self._slopes.tobytes() + self._offsets.tobytes()).hexdigest()[:8]

    def save(self) -> Tensors:
        return {"slopes": self._slopes.copy(), "offsets": self._offsets.copy()}

    def __call__(self, features: Floats) -> Floats:
        features = features[:, : len(self._slopes)].clip(-MAX_INPUT, MAX_INPUT)
        hinges = _hinges(features, self._slopes, self._offsets)
        return np.hstack([np.ones((len(features), 1)), features, hinges])

    def weighted(self, features: Floats, weights: Floats) -> Floats:
        """`self(features) @ weights` to five digits, in a third of the time."""
        if len(features) > _MAX_ROWS:
            return np.concatenate([self.weighted(f, weights) for f in np.array_split(features, 2)])
        return self.weigher(features)(weights)

    def weigher(self, features: Array) -> Callable[[Floats], Floats]:
        """As `weighted`, for trying many weights on the same rows."""
        features = features[:, : len(self._slopes)]
        plain = features.clip(_LOWEST, _HIGHEST, out=np.empty_like(features, np.float32))
        hinges = _hinges(plain, *self._singles)

        def weigh(weights: Floats) -> Floats:
            singles, first_hinge = weights.astype(np.float32), 1 + len(self._slopes)
            of_plain, of_hinges = singles[1:first_hinge], singles[first_hinge:]
            sums: Floats = weights[0] + plain @ of_plain + hinges @ of_hinges
            return sums

        return weigh


def _hinges(features: Array, slopes: Array, offsets: Array) -> Array:
    hinges: Array = features @ slopes
    hinges += offsets
    return hinges.clip(_ZERO, _HIGHEST, out=hinges)
