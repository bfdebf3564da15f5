"""Flows from recorded records or packets, where it is possible to look ahead."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, distinct, find_sorted, rows_where
from fogward_core.base.flows import TCP, FlowBatch, Phase
from fogward_core.formats.pairing.pieces import TCP_IDLE_TIMEOUT
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.pairing.reports import flows_of
from fogward_core.formats.pairing.table import MAX_STATES, ConversationTable, in_steps

LOOKAHEAD_SECONDS = 3600.0
UPDATE_SECONDS = 10.0
UPDATE_PACKETS = 1000
_MAX_BATCH = 4096


def recorded_flows(batches: Iterable[RecordBatch]) -> Iterator[FlowBatch]:
    """Flows in order of time, each with one END, and UPDATEs before it if it is long or busy."""
    ahead = _Lookahead()
    for records in in_steps(batches):
        ahead.add(records)
        yield from ahead.advance(float(records.observed[-1]))
    yield from ahead.advance(inf)


class _Lookahead:
    """Keeps each report until it is known whether it is its flow's last.

    A connection that is still open, and was silent for the whole lookahead, is idle. It is reported
    as running and waits again with a new stamp, so that it keeps its id and its start.
    """

    def __init__(self) -> None:
        self._table = ConversationTable()
        self._stamps = np.zeros(len(self._table.used))  # at which each state is to be reported
        self._idle = np.zeros(len(self._table.used), bool)
        self._shown: dict[int, tuple[float, float, int]] = {}  # by id: see _progress

    def add(self, records: RecordBatch) -> None:
        slots = self._table.add(records, records.observed)
        self._stamps[slots], self._idle[slots] = self._table.states.observed.take(slots), False

    def advance(self, now: float) -> Iterator[FlowBatch]:
        while len(self._table) and len(slots := self._due(now)):
            for first in range(0, len(slots), _MAX_BATCH):
                if len(flows := self._settle(slots[first : first + _MAX_BATCH], now)):
                    yield flows

    def _due(self, now: float) -> Ints:
        """The states that have waited long enough or must make room, in order of time."""
        slots = rows_where(self._table.used)
        stamps = self._stamps.take(slots)
        is_due = stamps < now - LOOKAHEAD_SECONDS
        count = max(int(np.count_nonzero(is_due)), len(slots) - MAX_STATES)
        if count > np.count_nonzero(is_due):
            is_due = stamps <= np.partition(stamps, count - 1)[count - 1]
        slots = slots[is_due]
        slots = slots.take(self._table.states.number.take(slots).argsort())
        return slots.take(self._stamps.take(slots).argsort(kind="stable")[:count])

    def _settle(self, slots: Ints, now: float) -> FlowBatch:
        table = self._table
        flows = flows_of(table.states[slots])
        is_last, was_idle = table.is_last.take(slots), self._idle.take(slots)
        stamps = self._stamps.take(slots)
        waits = is_last & (flows.protocol == TCP) & (flows.phase == Phase.UPDATE.value)
        waits &= (stamps < now) & (now <= flows.observed + TCP_IDLE_TIMEOUT)
        self._idle[slots] = False
        waits &= waits.cumsum() + np.count_nonzero(self._idle & table.used) <= MAX_STATES // 2
        ends = is_last & ~waits
        shown = ends | (waits & ~was_idle)
        if len(rows := rows_where(~is_last & ~was_idle)):
            shown[rows] = self._are_news(flows, rows)
        self._shown.update(_progress(flows, rows_where(waits & ~was_idle)))
        for ended in self._shown.keys() & flows.id[ends].tolist() if self._shown else ():
            del self._shown[ended]
        self._stamps[slots[waits]], self._idle[slots[waits]] = now, True
        table.free(slots[~waits])
        phase = np.where(ends, np.uint8(Phase.END), np.uint8(Phase.UPDATE))
        flows = replace(flows, phase=phase, observed=stamps)
        return flows if shown.all() else flows[rows_where(shown)]

    def _are_news(self, flows: FlowBatch, rows: Ints) -> list[bool]:
        """Which of these reports, none of them its flow's last, are worth an UPDATE."""
        news = []
        lasts = self._last_observed(flows.id.take(rows)).tolist()
        for (id_, progress), last in zip(_progress(flows, rows), lasts, strict=True):
            observed, _, packets = progress
            if last < observed:
                is_news = False  # its stamp lay in the future, and the flow's END comes first
            elif shown := self._shown.get(id_):
                is_news = observed - shown[0] >= shown[1] or packets - shown[2] >= UPDATE_PACKETS
            else:
                is_news = last - observed >= UPDATE_SECONDS or packets >= UPDATE_PACKETS
            if is_news:
                self._shown[id_] = progress
            news.append(is_news)
        return news

    def _last_observed(self, ids: Array) -> Floats:
        """The stamp of each flow's last state, or minus infinity if the flow has ended."""
        table, wanted = self._table, distinct(ids)
        slots = rows_where(table.used & table.is_last)
        # Few are wanted, and a look at 16 bits of each id rules out most others cheaply.
        may_be_wanted = np.zeros(2**16, bool)
        may_be_wanted[wanted.astype(np.uint16)] = True
        slots = slots[may_be_wanted.take(table.states.id.take(slots).astype(np.uint16))]
        known = table.states.id.take(slots)
        places = find_sorted(wanted, known)
        found = wanted.take(places) == known
        observed = np.full(len(wanted), -inf)
        observed[places[found]] = self._stamps.take(slots[found])
        return observed.take(find_sorted(wanted, ids))


def _progress(flows: FlowBatch, rows: Ints) -> Iterator[tuple[int, tuple[float, float, int]]]:
    """Each id with its time, the seconds after which an UPDATE is news again, and its packets."""
    pause = np.maximum(flows.duration.take(rows) / 4, UPDATE_SECONDS)
    columns = flows.observed.take(rows), pause, flows.src_packets.take(rows)
    progress = zip(*(each.tolist() for each in columns), strict=True)
    return zip(flows.id.take(rows).tolist(), progress, strict=True)
