"""Adds a batch of records to the conversations that they go on with, by sorting them together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    rows_where,
    run_ends,
    run_heads,
    run_starts,
)
from fogward_core.base.flows import MAX_COUNT, UNKNOWN
from fogward_core.base.hashing import hash_combine
from fogward_core.formats.pairing import pieces
from fogward_core.formats.pairing.conversations import (
    EARLY,
    PARTIAL,
    ROW_BITS,
    SAMPLING_SHIFT,
    SINGLE,
    UNCOUNTED,
    Conversations,
    order_by_key,
)
from fogward_core.formats.pairing.marks import HEARD, LEADS
from fogward_core.formats.pairing.records import ONE_WAY, TOTALS, RecordBatch
from fogward_core.formats.pairing.reports import initiators

_SAME_START = 2.0  # seconds; many exporters stamp whole seconds
_RANK_SHIFT = 48  # a rank above a value's bits makes `maximum` choose the value by its rank
_VALUE = (1 << _RANK_SHIFT) - 1


class Arrivals(NamedTuple):
    """Records, with what the table has found out about each."""

    records: RecordBatch
    key: Array
    side: Mask
    marks: Array
    early: Mask
    time: Floats  # by the clock that says when a report is due
    number: Ints


class Merge:
    """Known conversations and new records, sorted by key and cut into pieces.

    A known conversation is a piece of its own, before the records of its key. Each column is added
    up within the pieces, and then along the pieces of each conversation.
    """

    def __init__(self, known: Conversations, new: Arrivals) -> None:
        self._known, self._new = known, new
        self._order, keys = order_by_key(np.concatenate([known.key, new.key]))
        new_key = run_starts(keys)
        start = self._sorted(np.minimum.reduce(known.start), new.records.start)
        end = self._sorted(known.end, new.records.end)
        paused = pieces.pauses(new_key, start, end)
        new_report = pieces.report_starts(new_key, self._sorted(known.since, new.time))
        cuts = new_report | paused
        cuts[1:] |= self._order[:-1] < len(known)
        firsts = self._locate(cuts)

        is_own = new.marks & HEARD != 0  # and not an ICMP error about the conversation
        self._is_own = is_own
        own_start = np.where(is_own, new.records.start, np.inf)
        self._start = self._totalled(np.minimum, np.inf, known.start, own_start)
        self._end = self._totalled(np.maximum, 0.0, known.end, new.records.end)
        self._marks = self._piece_marks(firsts)
        opens = new_key.take(firsts)
        if np.count_nonzero(paused):
            rows = self._first_rows - len(known)  # those of known conversations go unused
            marks, side = new.marks.take(rows, mode="clip"), new.side.take(rows, mode="clip")
            first = start[firsts], end[firsts], marks, side
            summed: tuple[Array, Array, Array, Array]
            summed = self._start.min(0), self._end, self._marks[0], self._marks[1]
            opens = pieces.conversation_starts(
                pieces.Pieces(opens, *summed, *first), paused[firsts]
            )
        self._keys, self._opens, self._heads = keys.take(firsts), opens, run_heads(opens)
        self._new_report = new_report.take(firsts) | opens
        # Scans double their reach at each step, and stay within a conversation.
        depth = np.arange(len(opens)) - self._heads
        steps = range(depth.item(depth.argmax()).bit_length())
        self._scan_steps = [(1 << step, depth[1 << step :] >= 1 << step) for step in steps]

        is_report = run_ends(self._new_report)
        self.known_is_report: Mask = is_report.take(self._known_pieces)
        self._reports = rows_where(is_report)
        is_report[self._known_pieces] = False
        self._kept = rows_where(is_report)
        is_last = run_ends(opens)
        self.known_is_last: Mask = is_last.take(self._known_pieces)
        self.is_last: Mask = is_last.take(self._kept)

    def _sorted(self, known: Array, new: Array) -> Array:
        return np.concatenate([known, new]).take(self._order)

    def _locate(self, cuts: Mask) -> Ints:
        """Notes the piece of each row, and returns where each piece begins in the sorted order."""
        firsts, piece = rows_where(cuts), np.empty(len(cuts), np.int64)
        piece[self._order] = cuts.cumsum() - 1
        self._first_rows, self._last_rows = self._order.take(firsts), self._order[run_ends(cuts)]
        self._known_pieces, self._pieces = piece[: len(self._known)], piece[len(self._known) :]
        self._cells = self._pieces + self._new.side * len(firsts)
        return firsts

    def _totalled(self, combine: np.ufunc, nothing: float, known: Array, new: Array) -> Array:
        """One column for each piece by itself, with a row for each side if `known` has them."""
        totals = np.empty((*known.shape[:-1], len(self._first_rows)), known.dtype)
        totals.fill(nothing)
        totals[..., self._known_pieces] = known
        combine.at(totals.ravel(), self._cells if known.ndim > 1 else self._pieces, new)
        return totals

    def _piece_marks(self, firsts: Ints) -> Array:
        """As `_totalled`. `bitwise_or.at` is slow, so both sides share a word for `reduceat`."""
        both = self._new.marks.astype("<u8") << self._new.side * np.uint8(32)
        both = self._sorted(np.zeros(len(self._known), "<u8"), both)
        marks: Array = np.bitwise_or.reduceat(both, firsts).view("<u4").reshape(-1, 2).T.copy()
        marks[:, self._known_pieces] = self._known.marks
        return marks

    def _so_far(self, combine: np.ufunc, totals: Array) -> Array:
        """For each report, the totals of its conversation's pieces up to its own."""
        for reach, within in self._scan_steps:
            later = totals[..., reach:]
            combine(later, totals[..., :-reach], out=later, where=within)
        return totals.take(self._reports, -1)

    def without_repeats(self, earlier: Floats) -> Floats:
        """Turns the records' running totals into what they add.

        `earlier` has the start, packets and size of the last such record on each side of each
        known conversation. The same is returned for the new states.
        """
        records = self._new.records
        last = np.zeros((len(self._heads), 2, 3))
        last[self._known_pieces] = earlier
        rows = rows_where(records.traits & TOTALS)
        senders = self._heads.take(self._pieces.take(rows)) * 2 + self._new.side.take(rows)
        order = senders.argsort(kind="stable")
        rows, senders, by_sender = rows[order], senders[order], last.reshape(-1, 3)
        stated = np.stack([records.start[rows], records.packets[rows], records.size[rows]], 1)
        is_first = run_starts(senders)
        before = np.where(is_first[:, None], by_sender[senders], np.roll(stated, 1, 0))
        by_sender[senders[run_ends(is_first)]] = stated[run_ends(is_first)]
        repeats = stated[:, 0] < before[:, 0] + _SAME_START
        repeats &= stated[:, 2] >= before[:, 2]
        counters = np.array([records.packets, records.size])
        counters[:, rows[repeats]] -= before[repeats, 1:].clip(0, MAX_COUNT).T.astype(np.int64)
        self._new = self._new._replace(
            records=replace(records, packets=counters[0], size=counters[1])
        )
        return last[self._heads.take(self._kept)]

    def states(self) -> Conversations:
        """Each conversation as it stood at the end of each new report, in order of key."""
        known, new, records, reports = self._known, self._new, self._new.records, self._reports
        first = self._first_rows.take(self._heads.take(reports))
        waiting = self._first_rows.take(run_heads(self._new_report).take(reports))

        def of(rows: Ints, old: Array, added: Array) -> Array:
            return np.concatenate([old, added]).take(rows)

        states = Conversations(
            key=self._keys.take(reports),
            id=of(first, known.id, hash_combine(new.key, records.start.view(np.uint64))),
            src=of(first, known.src, records.src),
            dst=of(first, known.dst, records.dst),
            src_port=of(first, known.src_port, records.src_port),
            dst_port=of(first, known.dst_port, records.dst_port),
            protocol=of(first, known.protocol, records.protocol),
            opening=of(first, known.opening, _openings(new)),
            marks=self._so_far(np.bitwise_or, self._marks),
            start=self._so_far(np.minimum, self._start),
            packets=self._counted(known.packets, records.packets),
            size=self._counted(known.size, records.size),
            mac=self._first_macs(),
            end=self._so_far(np.maximum, self._end),
            latest=self._latest(),
            observed=of(self._last_rows.take(reports), known.observed, records.observed),
            since=of(waiting, known.since, new.time),
            number=of(waiting, known.number, new.number),
        )
        _keep_initiators(states, self._heads.take(reports))
        return (
            states if len(reports) == len(self._kept) else states[reports.searchsorted(self._kept)]
        )

    def _counted(self, known: Ints, new: Ints) -> Ints:
        # Floats cannot overflow, and are exact up to the limit.
        totals = self._totalled(np.add, 0, known.astype(float), np.maximum(new, 0.0))
        return np.minimum(self._so_far(np.add, totals), MAX_COUNT).astype(np.int64)

    def _first_macs(self) -> Ints:
        """UNKNOWN has every bit set, so a rank leaves it as it is, and below every MAC."""
        macs = np.where(self._is_own, self._new.records.mac, UNKNOWN)
        macs |= np.arange(len(macs), 0, -1) << _RANK_SHIFT
        known = self._known.mac | 1 << ROW_BITS + _RANK_SHIFT
        macs = self._so_far(np.maximum, self._totalled(np.maximum, UNKNOWN, known, macs))
        return np.where(macs < 0, UNKNOWN, macs & _VALUE)

    def _latest(self) -> Ints:
        records = self._new.records
        latest = np.arange(1, len(records) + 1) << _RANK_SHIFT
        latest |= records.sampling.astype(np.int64) + 1 << SAMPLING_SHIFT
        latest |= records.traits | (records.packets == UNKNOWN) * np.uint8(UNCOUNTED)
        totals = self._totalled(np.maximum, 0, self._known.latest, latest * self._is_own)
        return self._so_far(np.maximum, totals) & _VALUE


def _openings(new: Arrivals) -> Array:
    records = new.records
    single = (records.packets == 1) & (records.sampling == 1)
    partial = (records.sampling > 1) | (records.traits & ONE_WAY != 0)
    bits: Array = new.side | single * np.uint8(SINGLE) | partial * np.uint8(PARTIAL)
    return bits | new.early * np.uint8(EARLY)


def _keep_initiators(states: Conversations, conversation: Ints) -> None:
    """Hands the initiator of the first report that has both directions down to the later ones."""
    undecided = states.paired & ((states.marks[0] | states.marks[1]) & LEADS == 0)
    rows = rows_where(undecided)
    is_first = run_starts(conversation.take(rows))
    if np.count_nonzero(is_first) < len(rows):
        sides = initiators(states[rows[is_first]]).take(is_first.cumsum() - 1)
        states.marks[sides.view(np.uint8), rows] |= LEADS
