"""The sufficient statistics of a linear model: the sum of w·φφᵀ over each class's flows.

They are kept as two rows, benign and attack, each the upper triangle of that matrix. φ starts with
a 1, so a row starts with the class's total weight, followed by its sum of w·φ.
"""

from functools import cache

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.detectors.bounds import is_positive_definite
from fogward_core.detectors.feature_map import MAX_INPUT
from fogward_core.errors import InputError

_ROUNDING = 1e-5  # of sums that travelled as float32
_NOTHING = 1e-6


@cache
def _upper(width: int) -> tuple[Array, Array]:
    return np.triu_indices(width)


@cache
def _places(width: int) -> Array:
    """Where each entry of a symmetric matrix lies in its upper triangle."""
    places, upper = np.empty((width, width), np.intp), _upper(width)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return places


def no_sums(width: int) -> Floats:
    return np.zeros((2, width * (width + 1) // 2))


def class_sums(mapped: Floats, attack: Mask, weights: Floats) -> Floats:
    weighted = mapped * np.sqrt(weights)[:, None]
    classes = weighted[~attack], weighted[attack]
    return np.stack([(rows.T @ rows)[_upper(mapped.shape[1])] for rows in classes])


def cap_factors(sums: Array, max_weight: Floats) -> Floats:
    """For each class, the factor of at most 1 that holds it to its greatest total weight."""
    return max_weight / np.maximum(sums[:, 0], max_weight)


def capped(sums: Array, max_weight: Floats) -> Floats:
    return sums * cap_factors(sums, max_weight)[:, None]


def posterior_mean(sums: Floats, width: int, ridge: float) -> Floats:
    """θ = A⁻¹b, for the target 0 on benign flows and 1 on attacks."""
    return solve(sums, width, ridge, sums[1, :width])


def solve(sums: Floats, width: int, ridge: float, vector: Floats) -> Floats:
    precision = gram_matrix(sums, width) + ridge * np.eye(width)
    return np.asarray(np.linalg.solve(precision, vector), np.float64)


def gram_matrix(sums: Floats, width: int) -> Floats:
    """The sum of w·φφᵀ over both classes."""
    return _matrix(sums.sum(axis=0), width)


def attack_moments(sums: Floats, width: int, count: int) -> Floats:
    """The sum of w·φ over the attacks, times each of the first `count` entries of φ."""
    return _matrix(sums[1], width)[:, :count]


def attack_spread(sums: Floats, width: int, count: int) -> float:
    """The attacks' root mean square distance from their mean, in φ's first `count` entries."""
    moments = _matrix(sums[1], width)[:count, :count] / max(sums[1, 0], _NOTHING)
    return float(np.sqrt(max(np.trace(moments) - moments[0] @ moments[0], 0)))


def transformed(sums: Array, matrix: Array) -> Floats:
    """The sums of the same flows, had each φ been multiplied by a matrix."""
    width, new_width = matrix.shape
    return np.stack([(matrix.T @ _matrix(row, width) @ matrix)[_upper(new_width)] for row in sums])


def require_possible(sums: Array, width: int) -> None:
    """Refuses sums that no set of flows can have produced."""
    for row in sums.astype(np.float64):
        if np.abs(row).max() > row[0] * MAX_INPUT**2 * (1 + _ROUNDING):
            raise InputError("its sums are out of proportion to their weight")
        if not _is_semi_definite(row, row, width):
            raise InputError("its sums are not positive semi-definite")


def contains(whole: Floats, part: Array, width: int) -> Mask:
    """For each class, whether the flows behind `part` can be among those behind `whole`."""
    pairs = zip(whole, part, strict=True)
    return np.array([_is_semi_definite(more - less, more, width) for more, less in pairs])


def _is_semi_definite(triangle: Floats, rounded_like: Floats, width: int) -> bool:
    slack = _ROUNDING * width * (np.abs(_matrix(rounded_like, width).diagonal()) + 1)
    return is_positive_definite(_matrix(triangle, width) + np.diag(slack))


def _matrix(triangle: Floats, width: int) -> Floats:
    return triangle.astype(np.float64, copy=False).take(_places(width))


class OwnSums:
    """The class sums of a node's own labels, from which a label can be taken out again.

    At its cap a class shrinks as a whole, so its oldest labels count least.
    """

    def __init__(self, width: int, max_weight: Floats) -> None:
        self.sums = no_sums(width)
        self.by_teacher = np.zeros((len(Teacher), 2, width))  # each one's sum of w·φ
        self._max_weight = max_weight
        self._shrinkage = np.zeros(2)  # the logarithm of all shrinking so far

    def add(self, mapped: Floats, attack: Mask, teacher: Teacher, weights: Floats) -> Floats:
        """Returns receipts, from which `remove` knows what each label has shrunk to."""
        receipts: Floats = np.log(weights) - self._shrinkage[attack.astype(int)]
        self.add_sums(class_sums(mapped, attack, weights), teacher)
        self.shrink(cap_factors(self.sums, self._max_weight))
        return receipts

    def remove(self, mapped: Floats, attack: Mask, teacher: Teacher, receipts: Floats) -> None:
        weights = np.exp(receipts + self._shrinkage[attack.astype(int)])
        self.add_sums(-class_sums(mapped, attack, weights), teacher)
        only_rounding = self.sums[:, 0] < _NOTHING
        self.sums[only_rounding] = self.by_teacher[:, only_rounding] = 0

    def add_sums(self, sums: Floats, teacher: Teacher) -> None:
        self.sums += sums
        self.by_teacher[teacher] += sums[:, : self.by_teacher.shape[-1]]

    def shrink(self, factors: Floats) -> None:
        self.sums *= factors[:, None]
        self.by_teacher *= factors[:, None]
        self._shrinkage += np.log(factors)

    def save(self, prefix: str = "") -> Tensors:
        return {f"{prefix}sums": self.sums.copy(), f"{prefix}by_teacher": self.by_teacher.copy()}

    def check(self, state: Tensors, prefix: str = "") -> None:
        require_possible(state[f"{prefix}sums"], self.by_teacher.shape[-1])

    def load(self, state: Tensors, prefix: str = "") -> None:
        self.sums = state[f"{prefix}sums"].copy()
        self.by_teacher = state[f"{prefix}by_teacher"].copy()
