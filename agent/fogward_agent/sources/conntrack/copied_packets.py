"""Flows of one packet each, which conntrack never sees: stealth probes and refused calls."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable

import numpy as np
from cachetools import TTLCache

from fogward_agent.firewall.refusal_rules import REFUSAL_GROUP
from fogward_agent.firewall.source_rules import MAX_PROBES_PER_SECOND, PROBE_GROUP
from fogward_agent.netlink import messages, nflog
from fogward_agent.sources.source import Source
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.headers import Dissector
from fogward_core.formats.pairing.records import RecordBatch
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.05
RETRY_SECONDS = 70.0  # TCP waits up to 64 s before it sends a SYN again
MAX_REMEMBERED = 4096
_HEADER_BYTES = 256
_ENDS = ("src", "dst", "protocol", "src_port", "dst_port")


async def read_probes(source: Source) -> None:
    """Offers the probes that the firewall copies to NFLOG, until it is cancelled."""
    await _read(source, PROBE_GROUP, "FIN, NULL and Xmas scans", lambda _: True)


async def read_refusals(source: Source) -> None:
    """Offers each connection that the firewall refuses, once, until it is cancelled."""
    recent: TTLCache[int, None] = TTLCache(MAX_REMEMBERED, RETRY_SECONDS)

    def is_first(ends: int) -> bool:
        is_new, recent[ends] = ends not in recent, None
        return is_new

    await _read(source, REFUSAL_GROUP, "refused connections", is_first)


async def _read(source: Source, group: int, what: str, is_flow: Callable[[int], bool]) -> None:
    with messages.connect(messages.NETFILTER) as link:
        try:
            nflog.subscribe(link, group, _HEADER_BYTES)
        except OSError as error:
            log.warning("%s go unseen, as NFLOG fails: %s", what, error.strerror)
            await asyncio.Event().wait()
        while True:
            await readable(link.fileno())
            await asyncio.sleep(BATCH_SECONDS)
            records = _waiting(link)
            ends = zip(*(getattr(records, name).tolist() for name in _ENDS), strict=True)
            if len(records := records[np.fromiter(map(is_flow, map(hash, ends)), bool)]):
                source.offer(_as_flows(records), seen_here=True)


def _waiting(link: socket.socket) -> RecordBatch:
    copies = list(nflog.waiting(link, MAX_PROBES_PER_SECOND))
    frames = Frames.of([copy.data for copy in copies], time.time(), nflog.RAW_IP)
    packets, _ = Dissector().dissect(frames, np.array([copy.mac for copy in copies], np.int64))
    return packets.records


def _as_flows(records: RecordBatch) -> FlowBatch:
    return FlowBatch.of(
        id=np.arange(len(records), dtype=np.uint64) + np.uint64(secrets.randbits(63)),
        phase=Phase.START,
        duration=0.0,
        src_mac=records.mac,
        tcp_flags=records.flags,
        **{name: getattr(records, name) for name in ("start", *_ENDS)},
    )
