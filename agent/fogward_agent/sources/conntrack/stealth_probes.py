"""Flows of one packet each, from the probes that conntrack finds invalid."""

import asyncio
import logging
import secrets
import socket
import time
from contextlib import suppress

import numpy as np

from fogward_agent.firewall.stealth_probes import GROUP, MAX_A_SECOND
from fogward_agent.netlink import messages, nflog
from fogward_agent.runtime.readiness import readable
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import ADDRESS
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.errors import InputError
from fogward_core.formats.netflow.records import Record
from fogward_core.formats.packets.capture import Frame
from fogward_core.formats.packets.headers import Dissector

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.05
_HEADER_BYTES = 256
_RAW_IP = 101  # as pcap numbers its link types


async def read_probes(source: Source) -> None:
    """Offers the probes that the firewall copies to NFLOG, until it is cancelled."""
    with messages.connect(messages.NETFILTER) as link:
        try:
            nflog.command(link, GROUP, nflog.BIND)
            nflog.copy_packets(link, GROUP, _HEADER_BYTES)
        except OSError as error:
            log.warning("FIN, NULL and Xmas scans go unseen, as NFLOG fails: %s", error.strerror)
            await asyncio.Event().wait()
        while True:
            await readable(link.fileno())
            await asyncio.sleep(BATCH_SECONDS)
            if records := _waiting(link):
                source.offer(_as_flows(records), seen_here=True)


def _waiting(link: socket.socket) -> list[Record]:
    records, dissector = [], Dissector()
    with suppress(OSError):  # the socket is empty, or has overflowed
        for _ in range(MAX_A_SECOND):
            for _, _, message in messages.messages(link.recv(messages.LONGEST_DATAGRAM)):
                found = messages.attributes(message, 4)
                frame = Frame(time.time(), _RAW_IP, found.get(nflog.PAYLOAD, b""))
                with suppress(InputError, KeyError):
                    if packet := dissector.dissect(frame):
                        mac = int.from_bytes(found[nflog.HARDWARE_ADDRESS][4:10])
                        records.append(packet[0]._replace(mac=mac))
    return records


def _as_flows(records: list[Record]) -> FlowBatch:
    column = dict(zip(Record._fields, zip(*records, strict=True), strict=True))
    return FlowBatch.of(
        id=np.arange(len(records), dtype=np.uint64) + np.uint64(secrets.randbits(63)),
        phase=Phase.START,
        duration=0.0,
        src=np.frombuffer(b"".join(column["src"]), ADDRESS),
        dst=np.frombuffer(b"".join(column["dst"]), ADDRESS),
        src_mac=column["mac"],
        tcp_flags=column["flags"],
        **{name: column[name] for name in ("start", "src_port", "dst_port", "protocol")},
    )
