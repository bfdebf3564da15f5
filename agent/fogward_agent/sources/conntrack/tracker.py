"""The table of the connections that the agent follows."""

from collections import OrderedDict, deque
from itertools import chain, count, islice

from fogward_agent.firewall.conntrack_labels import sender_in
from fogward_agent.sources.conntrack.entries import (
    ASSURED,
    CLOSE,
    ESTABLISHED,
    TIME_WAIT,
    ConntrackEntry,
)
from fogward_agent.sources.conntrack.flow import (
    REPORT_INTERVAL,
    Row,
    TrackedFlow,
    as_batch,
    is_midstream,
)
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.behaviours.flood import FLOOD_PACKET_RATE

MAX_UNANSWERED = 16_384
MAX_ACTIVE = 32_768
MIDSTREAM_TIMEOUT = 0.5  # seconds for which a segment outside any connection may await its answer

_WATCH_SECONDS = 2.5  # long enough for two dumps, which give a rate
_MANY_PACKETS = 100
_MAX_SWEPT = 4096
_LOOPBACK6 = bytes(15) + b"\x01"

_Key = tuple[int, bytes, bytes]


class FlowTracker:
    """Turns conntrack's events and dumps into flow reports, with no socket or clock of its own.

    Call `opened`, `changed` and `closed` for events, `dumped` for each entry of a dump, and `take`
    for the reports. `now` is monotonic seconds.
    """

    def __init__(self, first_id: int) -> None:
        self.forgotten = 0  # flows whose end will not be reported, for lack of room
        self.frequent_dumps_until = 0.0  # a flow is new or flooding, so dumps are worth their cost
        self._ids = count(first_id)
        # Apart, so that a SYN flood pushes out only its like.
        self._unanswered: OrderedDict[_Key, TrackedFlow] = OrderedDict()
        self._active: OrderedDict[_Key, TrackedFlow] = OrderedDict()
        self._midstream: deque[TrackedFlow] = deque()
        self._rows: list[Row] = []

    def __len__(self) -> int:
        return len(self._unanswered) + len(self._active)

    @property
    def is_waiting(self) -> bool:
        """Whether `take` will have more to say without further news."""
        return bool(self._midstream)

    def take(self, now: float, unix_now: float) -> FlowBatch | None:
        while self._midstream and self._midstream[0].start + MIDSTREAM_TIMEOUT <= now:
            flow = self._midstream.popleft()
            if not (flow.answered or flow.reported):
                self._rows.append(flow.event_report(Phase.START, now))
        rows, self._rows = self._rows, []
        return as_batch(rows, unix_now - now) if rows else None

    def opened(self, entry: ConntrackEntry, now: float) -> None:
        if _is_loopback(entry):
            return
        key = entry[:3]
        if earlier := self._pop(key):
            self._end(earlier, now)
        flow = self._new_flow(entry, now)
        self._keep(self._unanswered, key, flow, MAX_UNANSWERED)
        if flow.midstream:
            # Either a connection older than its entry, or a probe. An answer will tell.
            self._midstream.append(flow)
        else:
            self._rows.append(flow.event_report(Phase.START, now))

    def changed(self, entry: ConntrackEntry, now: float) -> None:
        key = entry[:3]
        if flow := self._unanswered.get(key) or self._active.get(key):
            flow.active = flow.seen = now
            self._note_answer(key, flow, entry, now)

    def closed(self, entry: ConntrackEntry, now: float) -> None:
        if flow := self._pop(entry[:3]):
            if not flow.answered and flow.is_answered_in(entry):
                flow.mark_answered()
            if flow.counted is not None and _packets(entry) > _packets(flow.entry):
                flow.active, flow.unreported_packets = max(flow.active, flow.counted), True
            flow.entry = entry
            self._end(flow, now)

    def dumped(self, entry: ConntrackEntry, now: float) -> None:
        key = entry[:3]
        flow = self._unanswered.get(key) or self._active.get(key)
        if flow is None:
            self._adopt(key, entry, now)
            return
        flow.seen = now
        self._note_answer(key, flow, entry, now)
        if entry.src_packets == UNKNOWN:
            return
        if self._count(flow, entry, now):
            self._mark_active(key, flow)
        elif flow.answered and flow.reported and entry.tcp_state in (TIME_WAIT, CLOSE):
            # The kernel keeps a closed connection for up to two minutes, too long to wait.
            self._pop(key)
            self._end(flow, now)

    def sweep(self, unseen_since: float, now: float) -> None:
        """Ends the flows that left the table unannounced."""
        flows = chain(self._unanswered.items(), self._active.items())
        gone = (each for each in flows if each[1].seen < unseen_since)
        for key, flow in list(islice(gone, _MAX_SWEPT)):
            self._pop(key)
            self._end(flow, now)

    def _new_flow(self, entry: ConntrackEntry, now: float) -> TrackedFlow:
        self.frequent_dumps_until = now + _WATCH_SECONDS
        flow = TrackedFlow(
            next(self._ids), entry, now, now, now, now, is_midstream(entry), sender_in(entry.labels)
        )
        flow.schedule(now)
        return flow

    def _adopt(self, key: _Key, entry: ConntrackEntry, now: float) -> None:
        """Follows a flow that began unseen. It counts from now: its past would seem one burst."""
        is_open = entry.status & ASSURED and entry.tcp_state < TIME_WAIT
        is_wanted = _packets(entry) >= _MANY_PACKETS or (is_open and len(self._active) < MAX_ACTIVE)
        if is_wanted and entry.src_packets != UNKNOWN and not _is_loopback(entry):
            flow = self._new_flow(entry, now)
            flow.baseline, flow.counted = entry, now
            if flow.is_answered_in(entry):
                flow.mark_answered()
            _postpone(flow)
            self._mark_active(key, flow)

    def _note_answer(self, key: _Key, flow: TrackedFlow, entry: ConntrackEntry, now: float) -> None:
        if flow.answered or not flow.is_answered_in(entry):
            return
        flow.mark_answered()
        self._mark_active(key, flow)
        if flow.reported:
            self._rows.append(flow.event_report(Phase.UPDATE, now))
        else:
            _postpone(flow)

    def _count(self, flow: TrackedFlow, entry: ConntrackEntry, now: float) -> bool:
        """Takes a dump's counters, and reports them if they are due. True if the flow moved."""
        if flow.counted is None:
            # The packets that opened it may have been its last.
            packets, seconds = _packets(entry), max(now - flow.start, 1)
            moved = False
        else:
            packets, seconds = _packets(entry) - _packets(flow.entry), now - flow.counted
            moved = packets > 0
        is_connected = entry.protocol == TCP and flow.answered
        is_flood = not is_connected and packets > FLOOD_PACKET_RATE * seconds
        if is_flood:
            self.frequent_dumps_until = now + _WATCH_SECONDS
        flow.entry, flow.counted = entry, now
        flow.unreported_packets |= packets > 0
        # A connection's close is an event, which gave the time better than a dump can.
        is_moving = is_flood or (moved and entry.tcp_state not in (TIME_WAIT, CLOSE))
        if is_moving:
            flow.active = now
        is_held_open = is_connected and entry.tcp_state == ESTABLISHED and flow.unreported_packets
        if is_flood or (now >= flow.due and (is_moving or is_held_open)):
            flow.active, flow.unreported_packets = now, False
            flow.schedule(now)
            self._rows.append(flow.counted_report(Phase.UPDATE, now))
        return is_moving

    def _end(self, flow: TrackedFlow, now: float) -> None:
        if flow.reported or flow.baseline is None or flow.unreported_packets:
            self._rows.append(flow.counted_report(Phase.END, now))

    def _mark_active(self, key: _Key, flow: TrackedFlow) -> None:
        self._pop(key)
        self._keep(self._active, key, flow, MAX_ACTIVE)

    def _pop(self, key: _Key) -> TrackedFlow | None:
        return self._unanswered.pop(key, None) or self._active.pop(key, None)

    def _keep(
        self, flows: OrderedDict[_Key, TrackedFlow], key: _Key, flow: TrackedFlow, limit: int
    ) -> None:
        flows[key] = flow
        if len(flows) > limit:
            # All that came in on an uplink counts as one sender's.
            macs = [each.mac for each in reversed(flows.values())]
            keys = list(reversed(flows))
            for place in entries_to_evict(range(len(keys)), macs.__getitem__, limit // 8):
                del flows[keys[place]]
                self.forgotten += 1


def _postpone(flow: TrackedFlow) -> None:
    """Spreads old flows' first reports over a minute, or they would look like a burst."""
    flow.due = flow.start + 1 + flow.entry.id % REPORT_INTERVAL


def _packets(entry: ConntrackEntry) -> int:
    return entry.src_packets + entry.dst_packets


def _is_loopback(entry: ConntrackEntry) -> bool:
    src = entry.src
    return src == entry.dst or (src[0] == 127 if len(src) == 4 else src == _LOOPBACK6)
