"""Decaying sums and call intervals of each host's recent flows, in fixed memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import ONE, ZERO, Array, Floats, Ints, Mask, constant
from fogward_core.features.counter_slots import CounterSlots, Runs, TableShape

GAP_DECAY = constant(0.85)  # of the earlier gaps, at each new one
MIN_GAP = constant(0.01)
ENOUGH_GAPS = 4.0  # to be sure of a regularity. One alone shows none

_NEVER = constant(-np.inf)
_NEGLIGIBLE = 1e-12
_FURTHER_GAPS, _FOUR = constant(ENOUGH_GAPS - 1), constant(4)


class CounterTable(NamedTuple):
    """One kind of key (a peer, a port), and the lifetime in seconds of each of its sums."""

    shape: TableShape
    lifetimes: Sequence[float]


class CounterLookup(NamedTuple):
    """A batch's rows at their keys in all tables."""

    runs: Runs
    worth: Floats  # for each lifetime, how much more each row counts than the batch's first
    earlier: Floats  # a column: when each run's key was last used, counted from the first row
    idle: Floats  # for each table, how long each row's key had been unused: infinite if it is new


class DecayingCounters:
    """Tables of sums per key, which fade with their lifetimes.

    All tables are looked up at once, since a small batch costs what its numpy calls cost. After
    them come the `others`, whose contents their owners keep.

    Within a batch, later amounts grow instead, which makes the sums plain ones. That is exact to
    six digits while the batch spans at most 15 of the shortest lifetime.
    """

    def __init__(self, tables: Sequence[CounterTable], others: Sequence[TableShape] = ()) -> None:
        self._cells = CounterSlots([*(each.shape for each in tables), *others])
        self.first_places = [constant(each, np.int64) for each in self._cells.first_places]
        self._time = np.zeros(1 + sum(each.shape.cells for each in tables))
        self._sums = [np.zeros((shape.cells, len(each)), np.float32) for shape, each in tables]
        self._rates = [1 / np.array([each.lifetimes]) for each in tables]
        lifetimes = sorted({lifetime for each in tables for lifetime in each.lifetimes})
        self._distinct_rates = 1 / np.array(lifetimes)[:, None]
        self._lifetime_of = [np.searchsorted(lifetimes, each.lifetimes) for each in tables]

    def look_up(self, slots: Ints, keys: Array, times: Floats) -> CounterLookup:
        """Finds or makes each row's counters. Follow it with an `add` for each table."""
        runs, tables = self._cells.claim(slots, keys), len(self._sums)
        own = slice(runs.of_table(tables - 1).stop)
        places, starts = runs.places[own], runs.starts[own]
        grouped = times[runs.rows[:tables].ravel()]
        # A key that was last used on another clock may lie in the future.
        earlier = np.minimum(self._time[places], grouped[starts])
        earlier[~runs.continues[own]] = _NEVER
        self._time[places] = grouped[runs.ends[own]]
        before, idle = np.empty(len(grouped)), np.empty(len(grouped))
        before[1:] = grouped[:-1]
        before[starts] = earlier
        idle[runs.order[:tables].ravel()] = grouped - before
        start = times[0, ...]
        worth = np.exp(self._distinct_rates * (times - start))
        return CounterLookup(runs, worth, (earlier - start)[:, None], idle.reshape(tables, -1))

    def add(self, lookup: CounterLookup, table: int, amounts: Sequence[Array]) -> Floats:
        """A table's sums after each row. It takes a column of amounts for each of its lifetimes."""
        runs, held = lookup.runs, self._sums[table]
        own = runs.of_table(table)
        places = runs.places[own] - self.first_places[table]
        sums = np.array(amounts, np.float64)
        sums *= (worth := lookup.worth.take(self._lifetime_of[table], axis=0))
        carried = np.exp(lookup.earlier[own].dot(self._rates[table]))
        carried *= held.take(places, axis=0)
        sums.T[runs.first_rows[own]] = carried + sums.take(runs.first_rows[own], axis=1).T
        if len(places) < sums.shape[1]:
            # The matrix of worths is lent as room to work in, which lowers a batch's peak memory.
            _sum_along_runs(sums, runs, table, grouped=worth)
            lookup.worth.take(self._lifetime_of[table], axis=0, out=worth, mode="clip")
        sums /= worth
        held[places] = sums.take(runs.last_rows[own], axis=1).T
        return sums


def _sum_along_runs(amounts: Floats, runs: Runs, table: int, grouped: Floats) -> None:
    """Adds to each row's amounts those of the rows before it in its run. Overwrites `grouped`."""
    amounts.take(runs.rows[table], axis=1, out=grouped, mode="clip")  # which is unbuffered
    totals = np.zeros((len(amounts), amounts.shape[1] + 1))
    np.add.accumulate(grouped, axis=1, out=(through := totals[:, 1:]))
    totals.take(runs.run_start[table], axis=1, out=grouped, mode="clip")
    np.subtract(through, grouped, out=grouped)
    grouped.take(runs.positions[table], axis=1, out=amounts, mode="clip")


class CallIntervals:
    """Measures how regularly a host calls the same service of the same peer.

    It follows the mean and spread of the logarithm of the gaps between starts. Its cells are those
    of one table of the `Runs` that it is given.
    """

    def __init__(self, table: int, shape: TableShape, first_place: Array) -> None:
        self._table, self._first_place = table, first_place
        self._last_start = np.zeros(shape.cells)
        self._moments = np.zeros((shape.cells, 3), np.float32)

    def add(self, runs: Runs, start: Floats, opened: Mask) -> tuple[Floats, Floats]:
        """The usual gap in seconds, and regularity from 0 (none, or too few gaps) to 1."""
        table = self._table
        own, rows, positions = runs.of_table(table), runs.rows[table], runs.positions[table]
        places, continues = runs.places[own] - self._first_place, runs.continues[own]
        firsts, lasts = positions[runs.first_rows[own]], positions[runs.last_rows[own]]
        start, counts = start[rows], opened[rows]

        held = self._last_start[places]
        latest = start
        if np.count_nonzero(counts) < len(counts):
            latest = _latest_starts(start, counts, firsts, held, continues)
        self._last_start[places] = latest[lasts]
        earlier = np.empty(len(start))
        earlier[1:] = latest[:-1]
        earlier[firsts] = held
        gap = np.log(np.maximum(np.abs(start - earlier), MIN_GAP))

        counts[firsts] &= continues
        weight = counts.astype(np.float64)
        weighted = gap * weight
        moments, kept = np.array([weight, weighted, gap * weighted]), GAP_DECAY**weight
        carried = self._moments.take(places, axis=0).T * (kept[firsts] * continues)
        moments.T[firsts] = (carried + moments.take(firsts, axis=1)).T
        kept[firsts] = ZERO
        _decay_along_runs(moments, kept)
        self._moments[places] = moments.take(lasts, axis=1).T
        return _beat_and_regularity(*moments.take(positions, axis=1))


def _latest_starts(
    start: Floats, opened: Mask, firsts: Ints, held: Floats, continues: Mask
) -> Floats:
    """The start of each run's latest call so far. A further report of a flow is no call."""
    starts, marked = start.copy(), opened.copy()
    starts[firsts] = np.where(continues > opened[firsts], held, start[firsts])
    marked[firsts] = True
    return starts[np.maximum.accumulate(np.arange(len(start)) * marked)]


def _decay_along_runs(values: Floats, kept: Floats) -> None:
    """value += kept * the value before, row by row, in steps that double. Overwrites both."""
    reach = 1
    while kept[kept.argmax()] > _NEGLIGIBLE:
        later, kept_of_later = values[:, reach:], kept[reach:]
        later += kept_of_later * values[:, :-reach]
        kept[reach:] = kept_of_later * kept[:-reach]
        reach *= 2


def _beat_and_regularity(gaps: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    count = np.maximum(gaps, ONE)
    mean = first / count
    variance = np.maximum(second / count - mean * mean, ZERO)
    sure = np.minimum((count - ONE) / _FURTHER_GAPS, ONE)
    return np.exp(mean) * np.sign(gaps), sure / (ONE + _FOUR * variance)
