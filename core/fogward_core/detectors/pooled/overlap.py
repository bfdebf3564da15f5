"""Whether a peer's labels lie where some flows of the other class are, read from its sums."""

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.detectors.pooled.class_sums import class_sums, solve

ROWS_WEIGHT = 100.0  # well above any overlap that is forgiven
RIDGE = 2.0  # as in `pooled`, so that no difference too fine for it to learn sets labels apart


class Overlap:
    """Measures how much weight of a peer's labels contradicts some mapped rows of one class.

    It fits 1 to the rows and 0 to the peer's labels of the other class. If the two can be told
    apart, the rows get their 1. If labels of weight m lie on rows of weight w, they get
    w / (w + m), which gives m.

    >>> rows = np.array([[1.0, 5.0, 0.0]])
    >>> benign = lambda row: class_sums(np.array([row]), np.array([False]), np.array([40.0]))
    >>> overlap = Overlap(rows, attack=True)
    >>> round(overlap.weight(benign([1.0, 5.0, 0.0]))), round(overlap.weight(benign([1.0, 0, 5.0])))
    (40, 0)
    """

    def __init__(self, mapped: Floats, attack: bool) -> None:
        self.contrary = int(not attack)  # the row of a peer's sums
        count, self._width = mapped.shape
        weights = np.full(count, ROWS_WEIGHT / max(count, 1))
        self._rows = class_sums(mapped, np.zeros(count, bool), weights)[:1]
        self._mean = self._rows[0, : self._width] / ROWS_WEIGHT
        self._unopposed = self._weight_in(self._rows)

    def weight(self, sums: Floats) -> float:
        return self._weight_in(self._rows + sums[self.contrary]) - self._unopposed

    def _weight_in(self, sums: Floats) -> float:
        leverage = float(self._mean @ solve(sums, self._width, RIDGE, self._mean))
        return 1 / leverage if leverage > 0 else 0.0
