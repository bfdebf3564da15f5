"""Per-key bookkeeping over a batch, with the result that a loop over its rows would give."""

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask


class RowGroups:
    """The rows of a batch, grouped by the table cell that each belongs to.

    The methods take and return rows in grouped order, along the last axis. They continue from what
    `table` holds for each cell, along its first axis, and leave the cell's last value there.
    If `places` is given, it says where in the tables each cell lies.
    """

    def __init__(self, cells: Ints, places: Array | None = None) -> None:
        # With its row in the low bits, each key is unique: a stable order from the fast sort.
        self._rows, bits = np.arange(len(cells)), len(cells).bit_length()
        keys = cells << bits | self._rows
        keys.sort()
        self._order, self._grouped = keys & ((1 << bits) - 1), keys >> bits
        self._places = np.empty_like(keys)
        self._places[self._order] = self._rows
        self._edges = np.empty(len(cells) + 1, bool)
        self._edges[0] = self._edges[-1] = True
        np.not_equal(self._grouped[1:], self._grouped[:-1], out=self._edges[1:-1])
        bounds = self._edges.nonzero()[0]
        self.firsts, self._lasts = bounds[:-1], bounds[1:] - 1
        if places is not None:
            self._grouped = places.take(self._grouped).astype(np.int64)
        self._cells = self._grouped[self.firsts]

    def group(self, rows: Array) -> Array:
        return rows.take(self._order, axis=-1)

    def ungroup(self, rows: Array) -> Array:
        return rows.take(self._places, axis=-1)

    def held(self, table: Array) -> Array:
        """What the table has for each run."""
        return table.take(self._cells, axis=0).T

    def store(self, table: Array, values: Array) -> None:
        table[self._cells] = values.take(self._lasts, axis=-1).T

    def previous(self, table: Array, values: Array) -> Array:
        """What each row's cell held just before the row replaced it."""
        before = self.shifted(values, self.held(table))
        self.store(table, values)
        return before

    def shifted(self, values: Array, at_first: Array) -> Array:
        """The value of the row before in the same cell. `at_first` has one for each run."""
        before = np.empty_like(values)
        before[..., 1:] = values[..., :-1]
        before.T[self.firsts] = at_first.T
        return before

    def latest(self, marked: Mask) -> Ints:
        """For each row, the last so far in its run that is marked, or else the run's first."""
        return np.maximum.accumulate(self._rows * (marked | self._edges[:-1]))

    def sums(self, added: Floats, restarts: Mask) -> Floats:
        """Running sums, which begin anew with each run and at `restarts`. Overwrites `added`."""
        totals = np.zeros((len(added), len(restarts) + 1))
        np.add.accumulate(added, axis=1, out=totals[:, 1:])
        totals.take(self.latest(restarts), axis=1, out=added, mode="clip")  # which is unbuffered
        return np.subtract(totals[:, 1:], added, out=added)

    def accumulate(self, table: Array, kept: Floats, added: Floats) -> Floats:
        """cell = kept * cell + added, row by row. Overwrites both arguments."""
        added.T[self.firsts] += (kept[self.firsts] * self.held(table)).T
        kept[self.firsts] = 0
        for reach in self._doublings():
            added[:, reach:] += kept[reach:] * added[:, :-reach]
            kept[reach:] = kept[reach:] * kept[:-reach]
        self.store(table, added)
        return added

    def growth(self, table: Array, totals: Array) -> Array:
        """How far each row of non-negative `totals` exceeds the most that its cell has seen."""
        before = table.take(self._grouped, axis=0).T
        totals = np.maximum(totals, before)
        for reach in self._doublings():
            same_run = self._grouped[reach:] == self._grouped[:-reach]
            np.maximum(
                totals[..., reach:], totals[..., :-reach] * same_run, out=totals[..., reach:]
            )
        np.copyto(before[..., 1:], totals[..., :-1], where=~self._edges[1:-1])
        self.store(table, totals)
        return totals - before

    def _doublings(self) -> list[int]:
        return [1 << power for power in range(int((self._lasts - self.firsts).max()).bit_length())]
