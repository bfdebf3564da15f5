"""Decaying sums and call intervals of each host's recent flows, in fixed memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, distinct, ramp
from fogward_core.base.row_groups import RowGroups
from fogward_core.features.host_slots import LOCAL_SLOTS, OUTSIDE_SLOTS

_ROUNDS = 3
GAP_DECAY = 0.85  # of the earlier gaps, at each new one
MIN_GAP = 0.01
MIN_GAPS, ENOUGH_GAPS = 1.0, 4.0


class CounterSlots:
    """A set-associative cache that finds the cell for each key of a host.

    Each host has its own few cells, a power of two. A new key takes over the idlest of four of
    them, so a host with very many keys sees them all as new, and disturbs no other host.

    Most hosts use few of their cells. So a cell gets its place in the tables when it is first
    taken, and the rest of each table takes no memory. Place 0 stands for every unused cell.
    """

    def __init__(self, local_cells: int, outside_cells: int) -> None:
        widths = np.repeat([local_cells, outside_cells], [LOCAL_SLOTS, OUTSIDE_SLOTS])
        self._offset = (np.cumsum(widths) - widths).astype(np.int32)
        self._highest = (widths - 1).astype(np.uint8)
        self._places = np.zeros(int(widths.sum()), np.uint32)
        self._used = 0
        self._tag = np.zeros(1 + len(self._places), np.uint32)
        self._last_batch = np.zeros(len(self._tag), np.uint32)
        self._batches = 0
        self._has_choice = local_cells > 1

    def __len__(self) -> int:
        return len(self._tag)

    def claim(self, slots: Ints, keys: Array) -> tuple[RowGroups, Mask]:
        """The rows by cell, and in that order whether each found its own key there."""
        tags = keys.astype(np.uint32)
        if self._has_choice:
            groups = RowGroups(self._choose(slots, keys, tags), self._places)
        else:
            groups = RowGroups(slots)
        tags = groups.group(tags)
        return groups, groups.previous(self._tag, tags) == tags

    def _choose(self, slots: Ints, keys: Array, tags: Array) -> Ints:
        """Each key's cell, out of four. With one, two peers could keep evicting each other."""
        self._batches = (self._batches + 1) % 2**32
        spread = keys.view(np.uint8).reshape(-1, 8).T[4:].copy()
        spread &= self._highest[slots]
        ways = np.add(spread, self._offset[slots], dtype=np.int64)
        held = self._tag.take(self._places.take(ways))
        cells: Ints = ((ways + 1) * (held == tags)).max(axis=0) - 1
        self._last_batch[self._place(cells[cells >= 0])] = self._batches
        unplaced = (cells < 0).nonzero()[0]
        for _ in range(_ROUNDS):
            if not len(unplaced):
                break
            choices = self._places.take(ways.take(unplaced, axis=1))
            cells[unplaced] = ways[self._last_batch.take(choices).argmin(axis=0), unplaced]
            wanted, takers = self._place(cells[unplaced]), tags[unplaced]
            # For a moment each wanted cell holds one taker's tag, which shows who lost it.
            self._last_batch[wanted] = takers
            unplaced = unplaced[self._last_batch[wanted] != takers]
            self._last_batch[wanted] = self._batches
        return cells

    def _place(self, cells: Ints) -> Array:
        """Each cell's place in the tables. A cell that has none gets the next."""
        if not (places := self._places.take(cells)).all():
            new = distinct(cells[places == 0])
            self._places[new] = self._used + 1 + np.arange(len(new))
            self._used += len(new)
            places = self._places.take(cells)
        return places


class CounterLookup(NamedTuple):
    """A batch's rows at their keys. All but `idle` are in grouped order."""

    groups: RowGroups
    same_key: Mask
    seconds: Floats  # since the batch's first row
    earlier: Floats  # the same of the cell's row before
    idle: Floats  # how long the key had been unused: infinite if it is new


class DecayingCounters:
    """Sums per key (a peer, a port) that fade with the given lifetimes, in seconds.

    Within a batch, later amounts grow instead, which makes the sums plain ones. That is exact to
    six digits while the batch spans at most 15 of the shortest lifetime.
    """

    def __init__(self, lifetimes: Sequence[float], local_cells: int, outside_cells: int) -> None:
        distinct, self._lifetime_of = np.unique(lifetimes, return_inverse=True)
        self._rates = 1 / distinct[:, None]
        self._cells = CounterSlots(local_cells, outside_cells)
        self._time = np.zeros(len(self._cells))
        self._sums = np.zeros((len(self._cells), len(lifetimes)), np.float32)

    def look_up(self, slots: Ints, keys: Array, times: Floats) -> CounterLookup:
        """Finds or makes each row's counters. Follow it with `add`."""
        groups, same_key = self._cells.claim(slots, keys)
        start, times = times[0], groups.group(times)
        # A key that was last used on another clock may lie in the future.
        earlier = np.where(same_key, np.minimum(groups.previous(self._time, times), times), -np.inf)
        return CounterLookup(
            groups, same_key, times - start, earlier - start, groups.ungroup(times - earlier)
        )

    def add(self, lookup: CounterLookup, amounts: Sequence[Array]) -> Floats:
        """The sums after each row, one row a lifetime."""
        groups = lookup.groups
        worth = self._worth(lookup.seconds)
        added = groups.group(np.array(amounts, float))
        added *= worth
        carried = groups.held(self._sums) * self._worth(lookup.earlier[groups.firsts])
        added.T[groups.firsts] += carried.T
        sums = groups.sums(added, ~lookup.same_key)
        sums /= worth
        groups.store(self._sums, sums)
        return groups.ungroup(sums)

    def _worth(self, seconds: Floats) -> Floats:
        return np.exp(self._rates * seconds).take(self._lifetime_of, axis=0)


class CallIntervals:
    """Measures how regularly a host calls the same service of the same peer.

    It follows the mean and spread of the logarithm of the gaps between starts.
    """

    def __init__(self, local_cells: int, outside_cells: int) -> None:
        self._cells = CounterSlots(local_cells, outside_cells)
        self._last_start = np.zeros(len(self._cells))
        self._moments = np.zeros((len(self._cells), 3), np.float32)

    def add(self, slots: Ints, keys: Array, start: Floats, opened: Mask) -> tuple[Floats, Floats]:
        """The usual gap in seconds, and regularity from 0 (none, or too few gaps) to 1."""
        groups, same_key = self._cells.claim(slots, keys)
        start, opened = groups.group(start), groups.group(opened)
        restarts = opened | ~same_key
        starts = np.where(restarts, start, groups.shifted(start, groups.held(self._last_start)))
        earlier = groups.previous(self._last_start, starts[groups.latest(restarts)])
        gap = np.log(np.maximum(np.abs(start - earlier), MIN_GAP))
        counts = opened & same_key
        kept = np.where(counts, GAP_DECAY, 1.0) * same_key
        added = np.array([counts, gap * counts, gap**2 * counts])
        gaps, first, second = groups.ungroup(groups.accumulate(self._moments, kept, added))
        mean = first / np.maximum(gaps, 1)
        variance = np.maximum(second / np.maximum(gaps, 1) - mean**2, 0)
        sure = ramp(gaps, MIN_GAPS, ENOUGH_GAPS)
        return np.exp(mean) * (gaps > 0), sure / (1 + 4 * variance)
