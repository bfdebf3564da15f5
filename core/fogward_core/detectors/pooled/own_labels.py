"""The sums of a node's own labels, from which a label can be taken out again."""

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.detectors.pooled.class_sums import class_sums, no_sums, require_possible

_NOTHING = 1e-6


class OwnLabels:
    """At its cap a class shrinks as a whole, so its oldest labels count least."""

    def __init__(self, width: int, most_weight: Floats) -> None:
        self.sums = no_sums(width)
        self.by_teacher = np.zeros((len(Teacher), 2, width))  # each one's sum of w·φ
        self._most_weight = most_weight
        self._shrinkage = np.zeros(2)  # the logarithm of all shrinking so far

    def add(self, mapped: Floats, attack: Mask, teacher: Teacher, weights: Floats) -> Floats:
        """Returns receipts, from which `remove` knows what each label has shrunk to."""
        receipts: Floats = np.log(weights) - self._shrinkage[attack.astype(int)]
        self._change(mapped, attack, teacher, weights, +1)
        self.shrink(self._most_weight / np.maximum(self.sums[:, 0], self._most_weight))
        return receipts

    def remove(self, mapped: Floats, attack: Mask, teacher: Teacher, receipts: Floats) -> None:
        weights = np.exp(receipts + self._shrinkage[attack.astype(int)])
        self._change(mapped, attack, teacher, weights, -1)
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

    def _change(
        self, mapped: Floats, attack: Mask, teacher: Teacher, weights: Floats, sign: int
    ) -> None:
        self.add_sums(sign * class_sums(mapped, attack, weights), teacher)
