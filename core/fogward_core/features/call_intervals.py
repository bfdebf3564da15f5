"""How regularly a host calls the same service of the same peer."""

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, ramp
from fogward_core.features.decaying_counters import Cells

MEMORY = 0.85  # of the earlier gaps, at each new one
SHORTEST_GAP = 0.01
FEWEST_GAPS, ENOUGH_GAPS = 1.0, 4.0


class Beats:
    """Follows the mean and spread of the logarithm of the gaps between starts."""

    def __init__(self, local_cells: int, stranger_cells: int) -> None:
        self._cells = Cells(local_cells, stranger_cells)
        self._last_start = np.zeros(len(self._cells))
        self._moments = np.zeros((len(self._cells), 3), np.float32)

    def add(self, slots: Ints, keys: Array, start: Floats, opened: Mask) -> tuple[Floats, Floats]:
        """The usual gap in seconds, and regularity from 0 (none, or too few gaps) to 1."""
        runs, same_key = self._cells.claim(slots, keys)
        start, opened = runs.group(start), runs.group(opened)
        restarts = opened | ~same_key
        starts = np.where(restarts, start, runs.shifted(start, runs.held(self._last_start)))
        earlier = runs.previous(self._last_start, starts[runs.latest(restarts)])
        gap = np.log(np.maximum(np.abs(start - earlier), SHORTEST_GAP))
        counts = opened & same_key
        kept = np.where(counts, MEMORY, 1.0) * same_key
        added = np.array([counts, gap * counts, gap**2 * counts])
        gaps, first, second = runs.ungroup(runs.accumulate(self._moments, kept, added))
        mean = first / np.maximum(gaps, 1)
        variance = np.maximum(second / np.maximum(gaps, 1) - mean**2, 0)
        sure = ramp(gaps, FEWEST_GAPS, ENOUGH_GAPS)
        return np.exp(mean) * (gaps > 0), sure / (1 + 4 * variance)
