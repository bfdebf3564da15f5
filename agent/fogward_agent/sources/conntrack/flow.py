"""What is known of one tracked flow, and how that reads as a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fogward_agent.sources.conntrack.entries import (
    ASSURED,
    CLOSE,
    LIBERAL,
    SEEN_REPLY,
    ConntrackEntry,
)
from fogward_core.base.addresses import ADDRESS, IPV4_PREFIX
from fogward_core.base.flows import COLUMNS, COUNTERS, TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.formats.ports import client_rank

FIRST_REPORT_AGES = (1.0, 10.0, 30.0)
REPORT_INTERVAL = 60.0

_UNCOUNTED = (UNKNOWN,) * len(COUNTERS)

_ROW = np.dtype(
    [
        ("id", "u8"),
        *((name, "f8") for name in ("observed", "start", "duration")),
        *((name, ADDRESS) for name in ("src", "dst")),
        *((name, "i8") for name in ("src_port", "dst_port", "protocol", "src_mac")),
        *((name, "i8") for name in COUNTERS),
        *((name, "i1") for name in ("phase", "handshake", "refused")),
        # The ends as the opener sent them, and as the other side got them.
        *((name, ADDRESS) for name in ("asked_dst", "nat_src")),
        *((name, "i8") for name in ("asked_dst_port", "nat_src_port")),
    ]
)
_ROW_NAMES = _ROW.names or ()
Row = tuple[Any, ...]


@dataclass(slots=True, eq=False)
class TrackedFlow:
    """A connection that the agent follows from its first event to its last.

    Times are monotonic, so that a step of the date changes no duration.
    """

    id: int
    entry: ConntrackEntry  # the latest with counters, or else the first
    start: float
    active: float  # when it last showed a sign of life
    seen: float  # when it was last known to be in the table
    due: float  # when its counters are next worth a report
    midstream: bool
    mac: int  # of the first packet's sender, or UNKNOWN
    counted: float | None = None  # when a dump last gave its counters
    baseline: ConntrackEntry | None = None  # of a flow that began before we looked
    answered: bool = False
    reversed: bool = False
    reported: bool = False
    unreported_packets: bool = False

    def is_answered_in(self, entry: ConntrackEntry) -> bool:
        if entry.protocol != TCP:
            return bool(entry.status & SEEN_REPLY)
        if self.midstream and entry.status & SEEN_REPLY and entry.tcp_state != CLOSE:
            return True
        return bool(entry.status & ASSURED)

    def mark_answered(self) -> None:
        """Notes the answer, and gives a connection that was met midstream to its client.

        That waits for an answer, or else a scan from port 80 would be blamed on its target.
        """
        self.answered = True
        if self.midstream and not self.reported:
            entry = self.entry
            self.reversed = client_rank(entry.src_port) < client_rank(entry.dst_port)

    def schedule(self, now: float) -> None:
        """Sets when its counters are next reported."""
        age = now - self.start
        periodic = (age // REPORT_INTERVAL + 1) * REPORT_INTERVAL
        self.due = self.start + next((each for each in FIRST_REPORT_AGES if each > age), periodic)

    def event_report(self, phase: Phase, now: float) -> Row:
        """A report of an event, which has no counters."""
        handshake = 1 if self.answered else UNKNOWN
        return self._row(phase, now, _UNCOUNTED, handshake, UNKNOWN)

    def counted_report(self, phase: Phase, now: float) -> Row:
        """A report with the counters since the agent began to follow the flow."""
        counters: Sequence[int] = self.entry.counters
        if self.baseline:
            pairs = zip(counters, self.baseline.counters, strict=True)
            counters = [max(total - before, 0) for total, before in pairs]
        refused = not self.midstream and _was_reset_at_once(self.entry)
        return self._row(phase, now, counters, self.answered, refused)

    def _row(
        self, phase: Phase, now: float, counters: Sequence[int], handshake: int, refused: int
    ) -> Row:
        self.reported = True
        _, src, dst, protocol, src_port, dst_port = self.entry[:6]
        asked_dst, nat_src = self.entry.asked_dst or dst, self.entry.nat_src or src
        nat_ports = self.entry.asked_dst_port, self.entry.nat_src_port
        if len(src) == 4:
            src, dst = IPV4_PREFIX + src, IPV4_PREFIX + dst
            asked_dst, nat_src = IPV4_PREFIX + asked_dst, IPV4_PREFIX + nat_src
        if self.reversed:
            src, dst, src_port, dst_port = dst, src, dst_port, src_port
            asked_dst, nat_src, nat_ports = nat_src, asked_dst, nat_ports[::-1]
            counters = (*counters[2:], *counters[:2])
        return (
            *(self.id, now, self.start, self.active - self.start),
            *(src, dst, src_port, dst_port, protocol, UNKNOWN if self.reversed else self.mac),
            *counters,
            *(phase, handshake, refused),
            *(asked_dst, nat_src, *nat_ports),
        )


def is_midstream(entry: ConntrackEntry) -> bool:
    return bool(entry.tcp_tracking & LIBERAL)


def as_batch(rows: list[Row], to_unix_time: float) -> FlowBatch:
    table = np.array(rows, _ROW)
    for name in ("observed", "start"):
        # A machine without a clock boots into 1970, and may be set back to it.
        table[name] = np.maximum(table[name] + to_unix_time, 0)
    flows = FlowBatch.of(**{name: table[name].copy() for name in COLUMNS if name in _ROW_NAMES})
    before = flows.src, table["asked_dst"], flows.src_port, table["asked_dst_port"]
    after = table["nat_src"], flows.dst, table["nat_src_port"], flows.dst_port
    nat_tuples = [five_tuple_hashes(*ends, flows.protocol) for ends in (before, after)]
    return replace(flows, nat_tuples=np.stack(nat_tuples, axis=1))


def _was_reset_at_once(entry: ConntrackEntry) -> bool:
    """Whether a reset answered the first packet. The kernel counts it, but not as a reply."""
    is_unreplied = entry.protocol == TCP and not entry.status & SEEN_REPLY
    return is_unreplied and (
        entry.tcp_state == CLOSE if entry.dst_packets == UNKNOWN else entry.dst_packets > 0
    )
