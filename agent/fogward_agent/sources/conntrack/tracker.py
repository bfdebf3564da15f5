"""Follows each connection from its first event to its last."""

from itertools import repeat

import numpy as np

from fogward_agent.firewall.conntrack_labels import senders_in
from fogward_agent.netlink.conntrack import CLOSE, CREATE, DELETE, ESTABLISHED, LIBERAL, TIME_WAIT
from fogward_agent.sources.conntrack.entries import ASSURED, SEEN_REPLY
from fogward_agent.sources.conntrack.reports import as_batch
from fogward_agent.sources.conntrack.table import (
    ACTIVE,
    FLOW,
    FREE,
    NO_ROW,
    UNANSWERED,
    FlowTable,
    keys_of,
)
from fogward_core.arrays import Array, Floats, Ints, Mask, distinct
from fogward_core.base.addresses import Networks, words
from fogward_core.base.flows import COUNTERS, TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.behaviours.flood import FLOOD_PACKET_RATE
from fogward_core.formats.ports import CLIENT_RANKS

FIRST_REPORT_AGES = (1.0, 10.0, 30.0)
REPORT_INTERVAL = 60.0
MIDSTREAM_TIMEOUT = 0.5  # seconds for which a segment outside any connection may await its answer

_FEW_PACKETS, _MANY_PACKETS = 4, 100  # a question and its answer, twice; more than a short flow's
_MAX_SWEPT = 4096
_LOOPBACK = Networks(["127.0.0.0/8", "::1/128"])
_CHANGES, _OPENS, _CLOSES = range(3)


class FlowTracker:
    """Turns conntrack's events and counters into flow reports, with no socket or clock of its own.

    Call `follow` with events, `count` with the entries of a dump or of `due_lookups`, and `take`
    for the reports. Times are monotonic seconds.
    """

    def __init__(self, first_id: int) -> None:
        self.forgotten = 0  # flows whose end will not be reported, for lack of room
        self.opened = 0  # flows so far
        self.waiting_reports = 0
        self._first_id = first_id
        self._table = FlowTable()
        self._has_midstream = False  # that may still await an answer
        self._copies: list[Array] = []

    def __len__(self) -> int:
        return len(self._table)

    @property
    def is_waiting(self) -> bool:
        """Whether `take` will have more to say without further news."""
        return self._has_midstream or bool(self._copies)

    def take(self, now: float, unix_now: float) -> FlowBatch | None:
        if self._has_midstream:
            self._report_unanswered_midstream(now)
        copies, self._copies, self.waiting_reports = self._copies, [], 0
        return as_batch(copies, unix_now - now) if copies else None

    def follow(self, events: Array) -> Array:
        """Takes events, in their order. Returns a number for the sender of each unanswered opening.

        All openings are handled first, then all changes, then all ends.
        """
        steps = np.where(events["message_kind"] == DELETE, _CLOSES, opens(events) * _OPENS)
        steps[(steps == _OPENS) & _are_loopback(events)] = _CHANGES  # of a flow that has no row
        keys = keys_of(events)
        rows, replaced = self._rows_of_events(keys.tolist(), steps.tolist())
        steps[rows == NO_ROW] = -1
        if len(opening := (steps == _OPENS).nonzero()[0]):
            self._open(rows[opening], events.take(opening), keys[opening])
        if len(places := (steps == _CHANGES).nonzero()[0]):
            self._change(rows[places], events.take(places))
        if len(places := (steps == _CLOSES).nonzero()[0]):
            self._close(rows[places], events.take(places))
        if replaced:
            self._end(np.array(list(replaced)), events["time"][list(replaced.values())])
            self._table.release(np.array(list(replaced)))
        flows = self._table.flows
        failing = opening[~flows["answered"][rows[opening]]]
        self.forgotten += self._table.evict()
        macs, addresses = flows["mac"][rows[failing]], words(events["src"][failing])[:, 1]
        return np.where(macs == UNKNOWN, addresses, macs.astype(np.uint64))

    def count(self, entries: Array) -> None:
        """Takes entries with their counters."""
        keys = keys_of(entries)
        # A dump repeats an entry if the table changes under it.
        if len(places := dict(zip(keys.tolist(), range(len(keys)), strict=True))) < len(keys):
            entries, keys = entries.take(list(places.values())), keys[list(places.values())]
        rows = np.fromiter(map(self._table.index.get, places, repeat(NO_ROW)), np.int64, len(keys))
        if len(known := (rows != NO_ROW).nonzero()[0]):
            self._update(rows[known], entries.take(known))
        if len(known) < len(rows):
            self._adopt(entries, keys, rows == NO_ROW)
        self.forgotten += self._table.evict()

    def due_lookups(self, now: float) -> Array:
        """The entries whose counters are worth asking for now. Each is returned once."""
        rows, flows = self._table.rows_before("lookup", now), self._table.flows
        flows["lookup"][rows] = np.inf
        entries: Array = flows.take(rows)["entry"]
        return entries

    def sweep(self, unseen_since: float, now: float) -> None:
        """Ends the flows that left the table unannounced."""
        rows = self._table.rows_before("seen", unseen_since)[:_MAX_SWEPT]
        self._end(rows, now)
        self._table.remove(rows)

    def _rows_of_events(self, keys: list[int], steps: list[int]) -> tuple[Ints, dict[int, int]]:
        """Each event's row, and the rows whose keys came again, each with the event that has it.

        This one step goes event by event, as a key may open and close many times in a batch.
        """
        index, fresh = self._table.index, self._table.reserve(steps.count(_OPENS))
        rows, replaced = list[int](), {}
        for key, step in zip(keys, steps, strict=True):
            if step == _OPENS:
                if key in index:
                    replaced[index[key]] = len(rows)
                index[key] = fresh.pop()
            rows.append(index.pop(key, NO_ROW) if step == _CLOSES else index.get(key, NO_ROW))
        return np.array(rows, np.int64), replaced

    def _enter(self, rows: Ints, entries: Array, keys: Array) -> None:
        flows, now = np.zeros(len(rows), FLOW), entries["time"]
        flows["entry"], flows["key"], flows["mac"] = entries, keys, senders_in(entries["labels"])
        flows["id"] = np.arange(len(rows), dtype=np.uint64) + (self._first_id + self.opened)
        flows["start"] = flows["active"] = flows["seen"] = flows["pooled"] = now
        flows["due"] = flows["lookup"] = now + FIRST_REPORT_AGES[0]
        flows["counted"], flows["pool"] = np.nan, UNANSWERED
        flows["midstream"] = entries["tcp_tracking"] & LIBERAL
        self._table.flows.put(rows, flows)
        self.opened += len(rows)

    def _open(self, rows: Ints, events: Array, keys: Array) -> None:
        self._enter(rows, events, keys)
        # Either a connection older than its entry, or a probe. An answer will tell.
        midstream = self._table.flows["midstream"][rows]
        self._has_midstream |= bool(midstream.any())
        self._report(rows[~midstream], Phase.START, with_counters=False)

    def _change(self, rows: Ints, events: Array) -> None:
        flows = self._table.flows
        flows["active"][rows] = flows["seen"][rows] = events["time"]
        flows["lookup"][rows[_are_closed(events)]] = -np.inf
        self._note_answers(rows, events)

    def _close(self, rows: Ints, events: Array) -> None:
        flows = self._table.flows
        self._mark_answered(self._newly_answered(rows, events))
        before = flows.take(rows)
        grew = ~np.isnan(before["counted"]) & (_packets(events) > _packets(before["entry"]))
        flows["active"][rows[grew]] = np.maximum(before["active"], before["counted"])[grew]
        flows["unreported_packets"][rows[grew]] = True
        flows["entry"][rows] = events
        self._end(rows, events["time"])
        self._table.release(rows)

    def _update(self, rows: Ints, entries: Array) -> None:
        flows = self._table.flows
        flows["seen"][rows] = entries["time"]
        self._note_answers(rows, entries)
        if not (has_counters := entries["src_packets"] != UNKNOWN).all():
            rows, entries = rows[has_counters], entries[has_counters]
        updated = flows.take(rows)
        is_due, is_over = _take_counters(updated, entries)
        flows.put(rows, updated)
        self._report(rows[is_due], Phase.UPDATE, with_counters=True)
        # The kernel keeps a closed connection for up to two minutes, too long to wait.
        self._end(rows[is_over], entries["time"][is_over])
        self._table.remove(rows[is_over])

    def _adopt(self, entries: Array, keys: Array, unknown: Mask) -> None:
        """Follows flows that began unseen. They count from now: their past would seem one burst."""
        is_open = (entries["status"] & ASSURED != 0) & (entries["tcp_state"] < TIME_WAIT)
        is_large = _packets(entries) >= _MANY_PACKETS
        wanted = unknown & (is_open | is_large) & (entries["src_packets"] != UNKNOWN)
        if not wanted.any():
            return
        wanted &= ~_are_loopback(entries)
        wanted &= is_large | (wanted.cumsum() <= self._table.room_for_active())
        entries, keys, fresh = entries[wanted], keys[wanted], self._table.reserve(int(wanted.sum()))
        self._table.index.update(zip(keys.tolist(), fresh, strict=True))
        rows, flows = np.array(fresh, np.int64), self._table.flows
        self._enter(rows, entries, keys)
        flows["baseline"][rows] = np.stack([entries[name] for name in COUNTERS], axis=1)
        flows["adopted"][rows], flows["counted"][rows] = True, entries["time"]
        flows["pool"][rows] = ACTIVE
        flows["lookup"][rows[~is_large[wanted]]] = np.inf
        self._mark_answered(self._newly_answered(rows, entries))
        self._postpone(rows)

    def _newly_answered(self, rows: Ints, entries: Array) -> Ints:
        flows, status = self._table.flows, entries["status"]
        resumed = flows["midstream"][rows] & (entries["tcp_state"] != CLOSE)
        needed = np.where((entries["protocol"] != TCP) | resumed, SEEN_REPLY, ASSURED)
        return distinct(rows[(status & needed != 0) & ~flows["answered"][rows]])

    def _mark_answered(self, rows: Ints) -> None:
        """Notes the answers, and gives a connection that was met midstream to its client.

        That waits for an answer, or else a scan from port 80 would be blamed on its target.
        """
        flows = self._table.flows
        flows["answered"][rows] = True
        if len(rows := rows[flows["midstream"][rows] & ~flows["reported"][rows]]):
            src, dst = (CLIENT_RANKS[flows["entry"][end][rows]] for end in ("src_port", "dst_port"))
            flows["reversed"][rows] = src < dst

    def _note_answers(self, rows: Ints, entries: Array) -> None:
        if len(rows := self._newly_answered(rows, entries)):
            flows = self._table.flows
            self._mark_answered(rows)
            flows["pool"][rows], flows["pooled"][rows] = ACTIVE, flows["seen"][rows]
            reported = flows["reported"][rows]
            self._postpone(rows[~reported])
            self._report(rows[reported], Phase.UPDATE, with_counters=False)

    def _postpone(self, rows: Ints) -> None:
        """Spreads old flows' first reports over a minute, or they would look like a burst."""
        flows = self._table.flows
        flows["due"][rows] = flows["start"][rows] + 1 + flows["entry"]["id"][rows] % REPORT_INTERVAL

    def _report_unanswered_midstream(self, now: float) -> None:
        flows = self._table.flows
        rows = np.flatnonzero(flows["midstream"] & (flows["pool"] != FREE))
        rows = rows[~(flows["answered"][rows] | flows["reported"][rows] | flows["adopted"][rows])]
        is_late = flows["start"][rows] + MIDSTREAM_TIMEOUT <= now
        self._has_midstream = not is_late.all()
        flows["seen"][rows[is_late]] = now
        self._report(rows[is_late], Phase.START, with_counters=False)

    def _end(self, rows: Ints, now: Floats | float) -> None:
        flows = self._table.flows
        flows["seen"][rows] = now
        has_news = flows["reported"][rows] | flows["unreported_packets"][rows]
        self._report(rows[has_news | ~flows["adopted"][rows]], Phase.END, with_counters=True)

    def _report(self, rows: Ints, phase: Phase, *, with_counters: bool) -> None:
        if len(rows):
            self._table.flows["reported"][rows] = True
            self._copies.append(copy := self._table.flows.take(rows))
            copy["phase"], copy["with_counters"] = phase.value, with_counters
            self.waiting_reports += len(rows)


def opens(events: Array) -> Mask:
    """Which events begin an entry."""
    begins: Mask = events["message_flags"] & CREATE != 0
    return begins


def _take_counters(flows: Array, entries: Array) -> tuple[Mask, Mask]:
    """Enters the counters in `flows`. Returns which are due for a report, and which are over."""
    now, is_first, is_closed = entries["time"], np.isnan(flows["counted"]), _are_closed(entries)
    packets = _packets(entries) - np.where(is_first, 0, _packets(flows["entry"]))
    seconds = np.where(is_first, np.maximum(now - flows["start"], 1), now - flows["counted"])
    is_connected = (entries["protocol"] == TCP) & flows["answered"]
    is_flood = ~is_connected & (packets > FLOOD_PACKET_RATE * seconds)
    # The packets that opened a flow may have been its last. And a connection's close is an event,
    # which gave the time better than counters can.
    is_moving = is_flood | (~is_first & (packets > 0) & ~is_closed)
    has_news = flows["unreported_packets"] | (packets > 0)
    is_held_open = is_connected & (entries["tcp_state"] == ESTABLISHED) & has_news
    is_due = is_flood | ((now >= flows["due"]) & (is_moving | is_held_open))

    flows["entry"], flows["counted"], flows["unreported_packets"] = entries, now, has_news & ~is_due
    np.copyto(flows["active"], now, where=is_moving | is_due)
    np.copyto(flows["pooled"], now, where=is_moving)
    flows["pool"][is_moving] = ACTIVE
    if is_due.any():
        start = flows["start"][is_due]
        flows["due"][is_due] = start + _next_report_age(now[is_due] - start)
    may_report = is_moving | is_held_open | (is_first & (packets > _FEW_PACKETS))
    flows["lookup"] = np.where(is_flood, now, np.where(may_report, flows["due"], np.inf))
    return is_due, ~is_moving & is_closed & flows["answered"] & flows["reported"]


def _next_report_age(ages: Floats) -> Floats:
    passed = np.searchsorted(FIRST_REPORT_AGES, ages, "right")
    periodic = (ages // REPORT_INTERVAL + 1) * REPORT_INTERVAL
    early = np.take(FIRST_REPORT_AGES, passed, mode="clip")
    return np.where(passed < len(FIRST_REPORT_AGES), early, periodic)


def _packets(entries: Array) -> Ints:
    packets: Ints = entries["src_packets"] + entries["dst_packets"]
    return packets


def _are_closed(entries: Array) -> Mask:
    closed: Mask = (entries["tcp_state"] == TIME_WAIT) | (entries["tcp_state"] == CLOSE)
    return closed


def _are_loopback(entries: Array) -> Mask:
    loopback: Mask = (entries["src"] == entries["dst"]) | _LOOPBACK.contains(entries["src"])
    return loopback
