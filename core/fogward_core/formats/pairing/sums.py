"""Adds up a column within each piece, and then along the pieces of each conversation."""

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, rows_where, run_ends


class PieceSums:
    """Which piece each known conversation and each new record lies in, and sums over those pieces.

    Rows are numbered with the known conversations first. `order` sorts them by key, and `cuts`
    marks the sorted rows that begin a piece. A known conversation is a piece of its own.
    """

    def __init__(self, order: Ints, cuts: Mask, known_count: int, sides: Mask) -> None:
        self._order, self._sides = order, sides
        self.starts = rows_where(cuts)  # in the sorted order
        self.first_rows, self.last_rows = order.take(self.starts), order[run_ends(cuts)]
        piece = np.empty(len(cuts), np.int64)
        piece[order] = cuts.cumsum() - 1
        self.of_known, self.of_new = piece[:known_count], piece[known_count:]
        self._sided_cells = self.of_new + sides * len(self.starts)

    def totals(self, combine: np.ufunc, nothing: float, known: Array, new: Array) -> Array:
        """One column for each piece by itself, with a row for each side if `known` has them."""
        totals = np.empty((*known.shape[:-1], len(self.starts)), known.dtype)
        totals.fill(nothing)
        totals[..., self.of_known] = known
        combine.at(totals.ravel(), self._sided_cells if known.ndim > 1 else self.of_new, new)
        return totals

    def marks(self, known: Array, new: Array) -> Array:
        """As `totals`. `bitwise_or.at` is slow, so both sides share a word for `reduceat`."""
        both = new.astype("<u8") << self._sides * np.uint8(32)
        both = np.concatenate([np.zeros(len(self.of_known), "<u8"), both]).take(self._order)
        both = np.bitwise_or.reduceat(both, self.starts)
        marks: Array = both.view("<u4").reshape(-1, 2).T.copy()
        marks[:, self.of_known] = known
        return marks


class RunningSums:
    """Combines each piece's totals with those of the earlier pieces of its conversation.

    `heads` has the first piece of each piece's conversation. Each step doubles how far back the
    sums reach, so a conversation of a thousand pieces takes ten steps.

    >>> sums = RunningSums(heads=np.array([0, 0, 0, 3, 3]), wanted=np.array([1, 2, 4]))
    >>> sums.so_far(np.add, np.array([1, 2, 4, 10, 20])).tolist()
    [3, 7, 30]
    """

    def __init__(self, heads: Ints, wanted: Ints) -> None:
        self._wanted = wanted
        depth = np.arange(len(heads)) - heads
        steps = range(depth.item(depth.argmax()).bit_length())
        self._steps = [(1 << step, depth[1 << step :] >= 1 << step) for step in steps]

    def so_far(self, combine: np.ufunc, totals: Array) -> Array:
        """The result at each wanted piece. It overwrites `totals`."""
        for reach, within in self._steps:
            later = totals[..., reach:]
            combine(later, totals[..., :-reach], out=later, where=within)
        return totals.take(self._wanted, -1)
