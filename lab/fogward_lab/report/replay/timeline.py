"""Flows over time, counted in a fixed room whatever the log's length and gaps."""

import numpy as np

from fogward_core.arrays import Floats, Ints, Mask

MAX_BINS = 384


class FlowHistogram:
    """The counts of flows and flagged flows, by time bin and lane.

    Only bins that hold traffic exist, so a year's gap costs nothing. When full, they widen.
    """

    def __init__(self, lanes: int) -> None:
        self.width = 1  # seconds, a power of two
        self.bins: Ints = np.empty(0, np.int64)  # each one's start over `width`, as they came
        self._counts = np.zeros((MAX_BINS, lanes, 2), np.uint32)

    def add(self, lanes: Ints, at: Floats, new: Mask, flagged: Mask) -> None:
        while len(np.union1d(self.bins, bins := at.astype(np.int64) // self.width)) > MAX_BINS:
            self._widen()
        self.bins = np.append(self.bins, np.setdiff1d(bins, self.bins))
        order = np.argsort(self.bins)
        places = order[np.searchsorted(self.bins, bins, sorter=order)]
        np.add.at(self._counts, (places, lanes), np.column_stack([new, flagged]))

    def counts(self, lanes: list[int]) -> Ints:
        """For each of `bins`, the flows and the flagged flows of these lanes together."""
        together: Ints = self._counts[: len(self.bins), lanes].sum(axis=1, dtype=np.int64)
        return together

    def empty(self, lane: int, into: int) -> None:
        self._counts[:, into] += self._counts[:, lane]
        self._counts[:, lane] = 0

    def _widen(self) -> None:
        self.width *= 2
        self.bins, places = np.unique(self.bins // 2, return_inverse=True)
        narrow, self._counts = self._counts, np.zeros(self._counts.shape, np.uint32)
        for old, new in enumerate(places):
            self._counts[new] += narrow[old]
