"""The bounded table in which one-way records meet their replies and their earlier slices."""

from collections.abc import Iterable, Iterator
from math import inf

import numpy as np

from fogward_core.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    distinct,
    inserted,
    rows_where,
    run_ends,
    run_heads,
    run_starts,
)
from fogward_core.base.flows import UNKNOWN
from fogward_core.formats.pairing.conversations import Conversations, keys_and_sides, order_by_key
from fogward_core.formats.pairing.marks import error_marks, marks_of
from fogward_core.formats.pairing.merge import Arrivals, Merge
from fogward_core.formats.pairing.pieces import IDLE_TIMEOUT
from fogward_core.formats.pairing.records import TOTALS, RecordBatch

MAX_STATES = 32_768
MAX_RECORDS = 8192  # in one step. With as many known conversations, their numbers fit in ROW_BITS.
_FIRST_SECONDS = 2.0  # of a recording, in which a packet may answer one from before it


class ConversationTable:
    """Keeps conversations in numbered slots, as they stood at each report that is due or to come.

    Its owner reports the states and frees their slots, and leaves at most MAX_STATES before it
    adds more records. A conversation is forgotten when its last state is freed.
    """

    def __init__(self, secret: int = 0) -> None:
        self._secret = secret
        size = MAX_STATES + MAX_RECORDS
        # The lowest slots are used first, and zeros take no memory until they are written.
        self.states = Conversations.zeros(size)
        self.used = np.zeros(size, bool)
        self.is_last = np.zeros(size, bool)  # of its conversation, so far
        self._totals: Floats | None = None  # only for exporters that send running totals
        # The sorted keys, and the newest state of each. No key is as large as the last.
        self._keys, self._slots = np.array([2**64 - 1], np.uint64), np.zeros(1, np.int64)
        self._began, self._added = inf, 0

    def __len__(self) -> int:
        return int(np.count_nonzero(self.used))

    def add(self, records: RecordBatch, times: Floats) -> Ints:
        """Takes 1 to MAX_RECORDS records and when each came, and returns the new states' slots."""
        new = self._arrivals(records, times)
        keys = distinct(new.key)
        places, is_known = self._find(keys)
        known = self._slots.take(places[is_known])
        merge = Merge(self.states[known], new)
        if self._totals is None and np.count_nonzero(records.traits & TOTALS):
            self._totals = np.zeros((len(self.used), 2, 3))
        totals = None if self._totals is None else merge.without_repeats(self._totals[known])
        states = merge.states()

        self.used[known], self.is_last[known] = merge.known_is_report, merge.known_is_last
        # Among this many slots, enough are free.
        slots = rows_where(~self.used[: len(self) + len(states)])[: len(states)]
        self.states[slots], self.used[slots], self.is_last[slots] = states, True, merge.is_last
        if self._totals is not None:
            self._totals[slots] = totals
        self._index(keys, places, is_known, slots[run_ends(run_starts(states.key))])
        return slots

    def free(self, slots: Ints) -> None:
        self.used[slots] = False
        if np.count_nonzero(self.is_last[slots]):
            kept = self.used.take(self._slots)
            kept[-1] = True
            self._keys, self._slots = self._keys[kept], self._slots[kept]

    def _find(self, keys: Array) -> tuple[Ints, Mask]:
        places = self._keys.searchsorted(keys)
        return places, self._keys.take(places) == keys

    def _index(self, keys: Array, places: Ints, is_known: Mask, slots: Ints) -> None:
        self._slots[places[is_known]] = slots[is_known]
        if len(new := rows_where(~is_known)):
            columns = (self._keys, keys[new]), (self._slots, slots[new])
            self._keys, self._slots = inserted(places[new], *columns)

    def _arrivals(self, records: RecordBatch, times: Floats) -> Arrivals:
        ends = records.src, records.dst, records.src_port, records.dst_port, records.protocol
        began = np.minimum(np.minimum.accumulate(records.start), self._began)
        early = records.start - began < _FIRST_SECONDS
        numbers = np.arange(self._added, self._added + len(records))
        self._began, self._added = began[-1], self._added + len(records)
        key, side = keys_and_sides(records.exporter, *ends, self._secret)
        new = Arrivals(records, key, side, marks_of(records), early, times, numbers)
        if len(rows := rows_where(records.quoted_protocol != UNKNOWN)):
            self._attach_errors(new, rows)
        return new

    def _attach_errors(self, new: Arrivals, rows: Ints) -> None:
        """Makes each ICMP error an answer in the conversation that it quotes, if that is recent."""
        records, errors = new.records, new.records[rows]
        key, side = keys_and_sides(
            errors.exporter,
            errors.dst,
            errors.quoted_dst,
            errors.quoted_src_port,
            errors.quoted_dst_port,
            errors.quoted_protocol.astype(np.uint8),
            self._secret,
        )
        places, is_known = self._find(key)
        ended = np.where(is_known, self.states.end.take(self._slots.take(places)), inf)
        # A record of this batch that came before the error is newer than what the table has.
        keys = new.key.copy()
        keys[rows] = key
        order, ordered = order_by_key(keys)
        is_other = records.quoted_protocol.take(order) == UNKNOWN
        before = np.empty_like(order)
        before[order] = order.take(run_heads(is_other | run_starts(ordered)))
        before = before[rows]
        ended = np.where(records.quoted_protocol[before] == UNKNOWN, records.end[before], ended)
        found = np.abs(errors.start - ended) <= IDLE_TIMEOUT
        rows = rows[found]
        new.key[rows], new.side[rows] = key[found], ~side[found]
        new.marks[rows] = error_marks(errors)[found]


def in_steps(batches: Iterable[RecordBatch]) -> Iterator[RecordBatch]:
    """The same records, MAX_RECORDS at a time, so that it makes no difference how they came."""
    waiting: list[RecordBatch] = []
    room = MAX_RECORDS
    for batch in batches:
        first = 0
        while len(batch) - first >= room:
            step = RecordBatch.concat([*waiting, batch[first : first + room]])
            waiting, first, room = [], first + room, MAX_RECORDS
            yield step
        if first < len(batch):
            waiting.append(batch[first:] if first else batch)
            room -= len(batch) - first
    if waiting:
        yield RecordBatch.concat(waiting)
