"""Turns sFlow's sampled packets into one-way records."""

from dataclasses import dataclass, field, replace

import numpy as np
from cachetools import LRUCache

from fogward_core.base.flows import LIMITS
from fogward_core.formats.netflow.datagrams import (
    MAX_EXPORTERS,
    Datagram,
    ExportProblems,
    exporter_number,
)
from fogward_core.formats.netflow.streams import Numbering
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.headers import Dissector
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.sflow.samples import Header, SampledPacket, read_header, read_samples

MAX_SUB_AGENTS = 16 * MAX_EXPORTERS  # a chassis has one for each line card


@dataclass(slots=True)
class _SubAgent:
    exporter: int
    numbering: Numbering = field(default_factory=lambda: Numbering(counts_records=False))
    boot: float = 0.0
    uptime: float = np.inf


class SflowDecoder:
    """Decodes sFlow v5. Each sampled packet becomes a record, stamped with its arrival.

    A datagram has no date. In a file of bare datagrams, time starts at zero and follows the
    switches' uptimes.
    """

    def __init__(self, problems: ExportProblems) -> None:
        self._problems = problems
        self._dissector = Dissector()
        self._sub_agents = LRUCache[tuple[str, bytes, int], _SubAgent](MAX_SUB_AGENTS)
        self._packets: list[SampledPacket] = []
        self._waiting: list[tuple[Datagram, int, int, float]] = []  # packets, exporter and time
        self._latest = 0.0

    def feed(self, datagram: Datagram) -> int:
        if not (header := read_header(datagram.payload)):
            self._problems.skip(datagram, "a datagram is not version 5 of sFlow, or is cut short")
            return 0
        sender = self._sub_agent(datagram.address, header)
        if missing := sender.numbering.gap_before(header.sequence, header.samples):
            self._problems.lost.append((datagram, missing))
        packets, problems = read_samples(datagram.payload, header)
        for reason in problems:
            self._problems.skip(datagram, reason)
        time = self._by_uptime(sender, header) if datagram.captured is None else datagram.captured
        if packets:
            self._packets += packets
            self._waiting.append((datagram, len(packets), sender.exporter, time))
        return len(packets)

    def take(self) -> RecordBatch:
        if not self._waiting:
            return RecordBatch.concat([])
        heads, link_types, rates = zip(*self._packets, strict=True)
        datagrams, counts, exporters, times = zip(*self._waiting, strict=True)
        self._packets, self._waiting = [], []
        origin = np.arange(len(counts)).repeat(counts)
        frames = Frames.of(heads, np.take(times, origin), link_types)
        packets, damaged = self._dissector.dissect(frames)
        for row, reason in damaged.items():
            self._problems.skip(datagrams[origin[row]], reason)
        return replace(
            packets.records,
            exporter=np.array(exporters, np.uint64)[origin[packets.rows]],
            sampling=np.take(rates, packets.rows).clip(1, LIMITS["sampling"][1]).astype(np.int32),
        )

    def _sub_agent(self, address: str, header: Header) -> _SubAgent:
        """The switch is known by the address that it states too, as a relay may send for many."""
        key = address, header.agent, header.sub_agent
        if (found := self._sub_agents.get(key)) is None:
            exporter = exporter_number(f"{address} {header.agent.hex()}")
            found = self._sub_agents[key] = _SubAgent(exporter)
        return found

    def _by_uptime(self, sender: _SubAgent, header: Header) -> float:
        uptime = header.uptime / 1000
        if uptime < sender.uptime:  # it is new, or has restarted
            sender.boot = self._latest - uptime
        sender.uptime = uptime
        self._latest = max(self._latest, sender.boot + uptime)
        return sender.boot + uptime
