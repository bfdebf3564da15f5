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
from fogward_core.formats.pairing.repeats import repeated_counts
from fogward_core.formats.pairing.reports import initiators
from fogward_core.formats.pairing.sums import PieceSums, RunningSums

_RANK_SHIFT = 48  # a rank above a value's bits makes `maximum` choose the value by its rank
_VALUE = (1 << _RANK_SHIFT) - 1


class Arrivals(NamedTuple):
    """Records, with what the table has found out about each."""

    records: RecordBatch
    key: Array
    side: Mask
    marks: Array
    early: Mask  # the recording had only just begun
    time: Floats  # by the clock that says when a report is due
    number: Ints  # how many records came before


class Merge:
    """Known conversations and new records, sorted by key and cut into pieces.

    Three things are found in turn: the pieces, those that begin a conversation, and those that end
    a report. For one key, with a known conversation K and the records a to e, they may be:

        rows            K | a b | c | d e      cut at each pause, and where a report is due
        conversations   1   1     1   2        the pause before d is a long one
        reports             *     *   *        K had not been reported yet, so it goes with a and b

    `states` then gives K+a+b, K+a+b+c and d+e.
    """

    def __init__(self, known: Conversations, new: Arrivals) -> None:
        self._known, self._new = known, new
        self._is_own = new.marks & HEARD != 0  # and not an ICMP error about the conversation
        self._order, keys = order_by_key(np.concatenate([known.key, new.key]))
        new_key = run_starts(keys)
        start = self._sorted(np.minimum.reduce(known.start), new.records.start)
        end = self._sorted(known.end, new.records.end)
        paused = pieces.pauses(new_key, start, end)
        new_report = pieces.report_starts(new_key, self._sorted(known.since, new.time))
        cuts = new_report | paused
        cuts[1:] |= self._order[:-1] < len(known)
        self._pieces = sums = PieceSums(self._order, cuts, len(known), new.side)

        # From here on, a column has a value for each piece.
        self._keys = keys.take(sums.starts)
        own_start = np.where(self._is_own, new.records.start, np.inf)
        self._start = sums.totals(np.minimum, np.inf, known.start, own_start)
        self._end = sums.totals(np.maximum, 0.0, known.end, new.records.end)
        self._marks = sums.marks(known.marks, new.marks)
        opens = self._conversation_starts(new_key, paused, start, end)
        self._heads = run_heads(opens)  # the first piece of each piece's conversation
        self._new_report = new_report.take(sums.starts) | opens

        ends_report, ends_conversation = run_ends(self._new_report), run_ends(opens)
        self.known_is_report: Mask = ends_report.take(sums.of_known)
        self.known_is_last: Mask = ends_conversation.take(sums.of_known)
        self._reports = rows_where(ends_report)
        self._so_far = RunningSums(self._heads, self._reports).so_far
        ends_report[sums.of_known] = False  # the table has those states already
        self._new_reports = rows_where(ends_report)
        self.is_last: Mask = ends_conversation.take(self._new_reports)

    def without_repeats(self, earlier: Floats) -> Floats:
        """Turns the records' running totals into what they add.

        `earlier` has the start, packets and size of the last such record on each side of each
        known conversation. The same is returned for the new states.
        """
        records = self._new.records
        latest = np.zeros((len(self._heads), 2, 3))
        latest[self._pieces.of_known] = earlier
        rows = rows_where(records.traits & TOTALS)
        senders = self._heads.take(self._pieces.of_new.take(rows)) * 2 + self._new.side.take(rows)
        totals = np.stack([records.start[rows], records.packets[rows], records.size[rows]], 1)
        counters = np.array([records.packets, records.size])
        counters[:, rows] -= repeated_counts(totals, senders, latest.reshape(-1, 3)).T
        self._new = self._new._replace(
            records=replace(records, packets=counters[0], size=counters[1])
        )
        return latest[self._heads.take(self._new_reports)]

    def states(self) -> Conversations:
        """Each conversation as it stood at the end of each new report, in order of key."""
        known, new, records, reports = self._known, self._new, self._new.records, self._reports
        # For each report, the first row of its conversation, and its own first and last.
        opening = self._pieces.first_rows.take(self._heads.take(reports))
        first = self._pieces.first_rows.take(run_heads(self._new_report).take(reports))
        last = self._pieces.last_rows.take(reports)

        def of(rows: Ints, old: Array, added: Array) -> Array:
            return np.concatenate([old, added]).take(rows)

        states = Conversations(
            key=self._keys.take(reports),
            id=of(opening, known.id, hash_combine(new.key, records.start.view(np.uint64))),
            src=of(opening, known.src, records.src),
            dst=of(opening, known.dst, records.dst),
            src_port=of(opening, known.src_port, records.src_port),
            dst_port=of(opening, known.dst_port, records.dst_port),
            protocol=of(opening, known.protocol, records.protocol),
            opening=of(opening, known.opening, _openings(new)),
            marks=self._so_far(np.bitwise_or, self._marks),
            start=self._so_far(np.minimum, self._start),
            packets=self._counted(known.packets, records.packets),
            size=self._counted(known.size, records.size),
            mac=self._first_macs(),
            end=self._so_far(np.maximum, self._end),
            latest=self._latest(),
            observed=of(last, known.observed, records.observed),
            since=of(first, known.since, new.time),
            number=of(first, known.number, new.number),
        )
        _keep_initiators(states, self._heads.take(reports))
        if len(self._new_reports) == len(reports):
            return states
        return states[reports.searchsorted(self._new_reports)]

    def _sorted(self, known: Array, new: Array) -> Array:
        return np.concatenate([known, new]).take(self._order)

    def _conversation_starts(self, new_key: Mask, paused: Mask, start: Floats, end: Floats) -> Mask:
        """The pieces that begin a conversation, from columns of the sorted rows."""
        firsts = self._pieces.starts
        if not np.count_nonzero(paused):
            return new_key.take(firsts)
        rows = self._pieces.first_rows - len(self._known)  # those of known conversations go unused
        described = pieces.Pieces(
            new_key=new_key.take(firsts),
            start=self._start.min(0),
            end=self._end,
            one=self._marks[0],
            other=self._marks[1],
            first_start=start[firsts],
            first_end=end[firsts],
            first_marks=self._new.marks.take(rows, mode="clip"),
            first_side=self._new.side.take(rows, mode="clip"),
        )
        return pieces.conversation_starts(described, paused[firsts])

    def _combined(self, combine: np.ufunc, nothing: float, known: Array, new: Array) -> Array:
        """For each report, a column over its conversation so far."""
        return self._so_far(combine, self._pieces.totals(combine, nothing, known, new))

    def _counted(self, known: Ints, new: Ints) -> Ints:
        # Floats cannot overflow, and are exact up to the limit.
        totals = self._combined(np.add, 0, known.astype(float), np.maximum(new, 0.0))
        return np.minimum(totals, MAX_COUNT).astype(np.int64)

    def _first_macs(self) -> Ints:
        """UNKNOWN has every bit set, so a rank leaves it as it is, and below every MAC."""
        macs = np.where(self._is_own, self._new.records.mac, UNKNOWN)
        macs |= np.arange(len(macs), 0, -1) << _RANK_SHIFT
        known = self._known.mac | 1 << ROW_BITS + _RANK_SHIFT
        macs = self._combined(np.maximum, UNKNOWN, known, macs)
        return np.where(macs < 0, UNKNOWN, macs & _VALUE)

    def _latest(self) -> Ints:
        """The newest record's traits and sampling, packed as `Conversations.latest` has them."""
        records = self._new.records
        latest = np.arange(1, len(records) + 1) << _RANK_SHIFT
        latest |= records.sampling.astype(np.int64) + 1 << SAMPLING_SHIFT
        latest |= records.traits | (records.packets == UNKNOWN) * np.uint8(UNCOUNTED)
        return self._combined(np.maximum, 0, self._known.latest, latest * self._is_own) & _VALUE


def _openings(new: Arrivals) -> Array:
    """The bits of `Conversations.opening` for each record, should it begin a conversation."""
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
