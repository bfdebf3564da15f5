"""Finds where each flow is counted: a cell for its key in each of several tables at once."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, constant, run_starts
from fogward_core.features.host_slots import LOCAL_SLOTS, OUTSIDE_SLOTS

_ROUNDS = 3
_ROW_BITS, _ROW_MASK = constant(32, np.int64), constant(2**32 - 1, np.int64)
_BYTES_OF_KEY = np.dtype((np.uint8, 8))
_ONE = constant(1, np.int64)


class TableShape(NamedTuple):
    """How many cells a table has for each host. Both are powers of two."""

    local_cells: int
    outside_cells: int

    @property
    def cells(self) -> int:
        return self.local_cells * LOCAL_SLOTS + self.outside_cells * OUTSIDE_SLOTS


class Runs:
    """A batch's rows in each table, grouped into runs that have the same place and key.

    `rows`, `positions` and `run_start` have a row for each table. The other arrays have an entry
    for each run, table after table, and `of_table` says which are whose. `starts` and `ends` count
    through the grouped rows of all tables.
    """

    def __init__(self, places: Array, tags: Array, held_tags: Array) -> None:
        """`places` has a row for each table. `held_tags`, by place, is brought up to date."""
        tables, size = shape = places.shape
        # With its row in the low bits, each key is unique: a stable order from the fast sort.
        keys, numbers = places.astype(np.int64), np.arange(size)
        keys <<= _ROW_BITS
        keys |= numbers
        keys.sort()
        self.rows: Ints = keys & _ROW_MASK  # in grouped order
        table_starts = np.arange(0, (tables + 1) * size, size)
        offsets = table_starts[:-1, None]
        self.order: Ints = self.rows + offsets  # the same, counted through all tables
        positions = np.empty(tables * size, np.int64)
        positions[self.order] = numbers
        self.positions: Ints = positions.reshape(shape)  # of each row in grouped order

        # From here on the low bits hold the tag, so that one comparison finds the runs.
        keys ^= self.rows
        keys |= tags.take(self.order)
        keys = keys.ravel()
        edges = np.empty(tables * size + 1, bool)
        edges[0] = edges[-1] = True
        edges[1:-1] = keys[1:] != keys[:-1]
        bounds = edges.nonzero()[0]
        self.starts, after = bounds[:-1], bounds[1:]
        self.ends: Ints = after - _ONE
        self.run_start: Ints = self.starts.repeat(after - self.starts).reshape(shape) - offsets
        self.first_rows, self.last_rows = self.rows.take(self.starts), self.rows.take(self.ends)
        self._firsts: list[int] = bounds.searchsorted(table_starts).tolist()

        keys = keys[self.starts]
        self.places: Ints = keys >> _ROW_BITS
        run_tags = keys.astype(np.uint32)
        # Whether it goes on from what the table holds. A later run at its place has another key.
        self.continues: Mask = (held_tags[self.places] == run_tags) & run_starts(self.places)
        held_tags[self.places] = run_tags

    def of_table(self, table: int) -> slice:
        return slice(self._firsts[table], self._firsts[table + 1])


class CounterSlots:
    """Set-associative caches that find the cell for each key of a host, one cache for each table.

    Each host has its own few cells. A new key takes over the idlest of four of them, so a host
    with very many keys sees them all as new, and disturbs no other host.

    Most hosts use few of their cells. So a cell gets its place when it is first taken, and the rest
    of each table takes no memory. Cells and places are numbered through all tables, from
    `first_places`. Place 0 stands for every unused cell.
    """

    def __init__(self, shapes: Sequence[TableShape]) -> None:
        widths = np.repeat(np.array(shapes, np.int32), [LOCAL_SLOTS, OUTSIDE_SLOTS], axis=1)
        self._offset = widths.cumsum(dtype=np.int32).reshape(widths.shape) - widths + 1
        self._highest = (widths - 1).astype(np.uint8)
        self.first_places: list[int] = self._offset[:, 0].tolist()
        size = 1 + sum(each.cells for each in shapes)
        self._unused = [iter(range(first, size)) for first in self.first_places]
        self._places = np.zeros(size, np.uint32)
        self._tags = np.zeros(size, np.uint32)
        self._last_batch = np.zeros(size, np.uint32)
        self._batches = 0

    def __len__(self) -> int:
        return len(self._places)

    def claim(self, slots: Ints, keys: Array) -> Runs:
        """Gives each row a cell in each table. `keys` has a row of hashes for each table."""
        self._batches = (self._batches + 1) % 2**32
        tags = keys.astype(np.uint32).ravel()
        # The low half of a key is its tag, and each byte of the high half picks a cell.
        spread: Array = keys.ravel().view(_BYTES_OF_KEY).T[4:].copy()
        spread &= self._highest.take(slots, axis=1).ravel()
        ways = spread.astype(np.int64)
        ways += self._offset.take(slots, axis=1).astype(np.int64).ravel()
        held = self._places.take(ways)
        held *= self._tags.take(held) == tags
        places = np.maximum.reduce(held)
        self._last_batch.put(places, self._batches)
        if np.count_nonzero(places) < len(places):
            self._last_batch[0] = 0
            self._take_over(places, ways, tags)
        return Runs(places.reshape(keys.shape), tags, self._tags)

    def _take_over(self, places: Array, ways: Ints, tags: Array) -> None:
        """Places new keys. With one way and not four, two peers could keep evicting each other."""
        unplaced = np.logical_not(places).nonzero()[0]
        for _ in range(_ROUNDS):
            choices = self._places.take(ways.take(unplaced, axis=1))
            cells = ways[self._last_batch.take(choices).argmin(axis=0), unplaced]
            places[unplaced] = wanted = self._place(cells)
            # For a moment each wanted cell holds one taker's tag, which shows who lost it.
            self._last_batch[wanted] = takers = tags[unplaced]
            unplaced = unplaced[self._last_batch[wanted] != takers]
            self._last_batch[wanted] = self._batches
            if not len(unplaced):
                break

    def _place(self, cells: Ints) -> Ints:
        """Each cell's place. A cell that has none gets its table's next, once and for all."""
        places = self._places[cells]
        if np.count_nonzero(places) < len(places):
            new = list(set(cells[np.logical_not(places)].tolist()))
            firsts, unused = self.first_places, self._unused
            self._places[new] = [next(unused[bisect_right(firsts, cell) - 1]) for cell in new]
            places = self._places[cells]
        return places.astype(np.int64)
