"""Fitted preprocessing as plain arrays. Each step takes a matrix and gives a matrix.

Model files name these steps and their fields, so a step's meaning never changes: add another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, Tensors


@dataclass(frozen=True, slots=True, eq=False)
class SignedLog:
    """A step that maps x to sign(x) log(1 + |x|)."""

    where: Mask  # for each column

    def __call__(self, matrix: Floats) -> Floats:
        return np.where(self.where, np.sign(matrix) * np.log1p(np.abs(matrix)), matrix)


@dataclass(frozen=True, slots=True, eq=False)
class Fill:
    """Replaces what is missing or infinite."""

    values: Floats  # for each column

    def __call__(self, matrix: Floats) -> Floats:
        return np.where(np.isfinite(matrix), matrix, self.values)


@dataclass(frozen=True, slots=True, eq=False)
class Affine:
    """x times `scale`, plus `offset`: min-max, any z-score, or a weight for each column."""

    scale: Floats
    offset: Floats

    def __call__(self, matrix: Floats) -> Floats:
        return matrix * self.scale + self.offset


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """A step that holds each column between two bounds."""

    low: Floats  # for each column; infinite where it has no bound
    high: Floats

    def __call__(self, matrix: Floats) -> Floats:
        return np.clip(matrix, self.low, self.high)


@dataclass(frozen=True, slots=True, eq=False)
class Select:
    """Picks columns, in any order and any of them more than once."""

    columns: Ints

    def __call__(self, matrix: Floats) -> Floats:
        return matrix[:, self.columns]


@dataclass(frozen=True, slots=True, eq=False)
class Indicate:
    """1 where a column holds its value, else 0. After a Select that repeats columns, one-hot."""

    values: Floats  # for each column; NaN leaves the column as it is

    def __call__(self, matrix: Floats) -> Floats:
        return np.where(np.isnan(self.values), matrix, matrix == self.values)


@dataclass(frozen=True, slots=True, eq=False)
class Project:
    """The matrix times `weights`, plus `offset`, as for PCA."""

    weights: Floats  # columns in, columns out
    offset: Floats

    def __call__(self, matrix: Floats) -> Floats:
        return matrix @ self.weights + self.offset


Step = SignedLog | Fill | Affine | Clip | Select | Indicate | Project
STEPS: dict[str, type[Step]] = {
    "signed_log": SignedLog,
    "fill": Fill,
    "affine": Affine,
    "clip": Clip,
    "select": Select,
    "indicate": Indicate,
    "project": Project,
}


def arrays_of(step: Step) -> Tensors:
    return {each.name: getattr(step, each.name) for each in fields(step)}


def require_fit(steps: Sequence[Step], columns: int) -> None:
    """Raises ValueError, TypeError or IndexError unless the steps fit that many columns."""
    for step in steps:
        for name, array in arrays_of(step).items():
            # One more axis would be broadcast, and could turn a row into terabytes.
            if array.ndim != (2 if name == "weights" else 1):
                raise ValueError(f"{name} has {array.ndim} axes")
    preprocess(steps, np.zeros((1, columns)))


def max_columns(steps: Sequence[Step]) -> int:
    """The most columns that any of the steps works on."""
    arrays = (array for step in steps for array in arrays_of(step).values())
    return max((max(array.shape) for array in arrays), default=0)


def preprocess(steps: Sequence[Step], matrix: Array) -> Array:
    """Works in float64, and gives the float32 matrix that a model takes."""
    numbers = np.asarray(matrix, np.float64)
    for step in steps:
        numbers = step(numbers)
    return np.ascontiguousarray(numbers, np.float32)
