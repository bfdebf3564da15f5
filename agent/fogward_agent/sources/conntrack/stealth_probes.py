"""Flows of one packet each, from the probes that conntrack finds invalid."""

import asyncio
import logging
import secrets
import socket
import time
from contextlib import suppress

import numpy as np

from fogward_agent.firewall.source_rules import MAX_PROBES_PER_SECOND, PROBE_GROUP
from fogward_agent.netlink import messages, nflog
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import packed_column
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.errors import InputError
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.packets.capture import Frame
from fogward_core.formats.packets.headers import Dissector
from fogward_proto.runtime.waiting import readable

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.05
_HEADER_BYTES = 256


async def read_probes(source: Source) -> None:
    """Offers the probes that the firewall copies to NFLOG, until it is cancelled."""
    with messages.connect(messages.NETFILTER) as link:
        try:
            nflog.subscribe(link, PROBE_GROUP, _HEADER_BYTES)
        except OSError as error:
            log.warning("FIN, NULL and Xmas scans go unseen, as NFLOG fails: %s", error.strerror)
            await asyncio.Event().wait()
        while True:
            await readable(link.fileno())
            await asyncio.sleep(BATCH_SECONDS)
            if records := _waiting(link):
                source.offer(_as_flows(records), seen_here=True)


def _waiting(link: socket.socket) -> list[OneWayRecord]:
    records, dissector = [], Dissector()
    for copy in nflog.waiting(link, MAX_PROBES_PER_SECOND):
        with suppress(InputError):
            if packet := dissector.dissect(Frame(time.time(), nflog.RAW_IP, copy.data)):
                records.append(packet[0]._replace(mac=copy.mac))
    return records


def _as_flows(records: list[OneWayRecord]) -> FlowBatch:
    column = dict(zip(OneWayRecord._fields, zip(*records, strict=True), strict=True))
    return FlowBatch.of(
        id=np.arange(len(records), dtype=np.uint64) + np.uint64(secrets.randbits(63)),
        phase=Phase.START,
        duration=0.0,
        src=packed_column(column["src"]),
        dst=packed_column(column["dst"]),
        src_mac=column["mac"],
        tcp_flags=column["flags"],
        **{name: column[name] for name in ("start", "src_port", "dst_port", "protocol")},
    )
