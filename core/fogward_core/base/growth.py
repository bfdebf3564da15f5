"""How much each report adds to running totals, as a loop over a batch's rows would find."""

import numpy as np

from fogward_core.arrays import Array, Ints, distinct


def growth(table: Array, cells: Ints, totals: Array) -> Array:
    """How far each row's non-negative `totals` exceed the most that its cell has seen.

    The rows lie along the last axis of `totals`, and the cells along the first of `table`, which is
    left with each cell's most.
    """
    before = table.take(cells, axis=0).T.copy()
    if len(distinct(cells)) < len(cells):
        np.maximum(before, _most_so_far(cells, totals), out=before)
    most = np.maximum(totals, before)
    table[cells] = most.T
    grown: Array = most - before
    return grown


def _most_so_far(cells: Ints, totals: Array) -> Array:
    """For each row, the most among the earlier rows of its cell, found in steps that double."""
    order = cells.argsort(kind="stable")
    cells, most = cells[order], totals.take(order, axis=-1)
    follows = same = cells[1:] == cells[:-1]
    reach = 1
    while np.count_nonzero(same):
        np.maximum(most[..., reach:], most[..., :-reach] * same, out=most[..., reach:])
        reach *= 2
        same = cells[reach:] == cells[:-reach]
    earlier = np.zeros(totals.shape, totals.dtype)
    earlier.T[order[1:]] = (most[..., :-1] * follows).T
    return earlier
