"""Reads names from packets, for captures and for the live agent alike."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from fogward_core.arrays import Ints
from fogward_core.base.flows import TCP, UDP, UNKNOWN
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.formats.names import dhcp, dns, tls
from fogward_core.formats.names.lookups import REPEAT_SECONDS, LookupTable, Question
from fogward_core.formats.names.spelling import mdns_host_name
from fogward_core.formats.packets.frames import rows_where
from fogward_core.formats.packets.headers import Packets

MAX_MESSAGES_A_SEGMENT = 4
MAX_STATEMENTS = 512  # that are remembered, to tell a repetition


class _Packet(NamedTuple):
    """What the names need of a record."""

    src: bytes
    dst: bytes
    src_port: int
    dst_port: int
    protocol: int
    end: float
    mac: int


class PacketNameReader:
    """Turns packets into look-ups, TLS server names and host names. It does no I/O.

    Hand it the packets of both directions in order, and call `expire` when none has come for a
    while, and with `math.inf` at the end. Times are Unix seconds. A packet that holds no name, or
    is malformed, gives nothing and raises nothing. TCP is not reassembled, so each segment is read
    as far as it goes, like a packet that the capture has cut short.
    """

    def __init__(self) -> None:
        self._lookups = LookupTable()
        self._stated: LRUCache[int, float] = LRUCache(MAX_STATEMENTS)

    def read(self, packets: Packets) -> list[NameRecord]:
        """The names in the packets, and any look-ups that they show to have failed."""
        rows, names = _rows_with_names(packets), []
        columns = (getattr(packets.records, name)[rows].tolist() for name in _Packet._fields)
        for packet, payload in zip(map(_Packet, *columns), packets.payloads(rows), strict=True):
            names += self._lookups.expire(packet.end)
            names += self._read_one(packet, payload)
        return names

    def _read_one(self, packet: _Packet, payload: bytes) -> list[NameRecord]:
        is_dns = dns.DNS_PORT in (packet.src_port, packet.dst_port)
        if packet.protocol == TCP:
            if name := tls.server_name(payload):
                return self._state(packet, NameKind.SERVER_NAME, name, (packet.dst,))
            messages = _framed(payload) if is_dns else []
            return [found for each in messages for found in self._follow(packet, each)]
        if is_dns:
            message = dns.read_message(payload)
            return self._follow(packet, message) if message else []
        if packet.src_port == dns.MDNS_PORT:
            return self._read_mdns(packet, payload)
        return self._read_dhcp(packet, payload)

    def expire(self, now: float) -> list[NameRecord]:
        """The look-ups that have had no reply for too long."""
        return self._lookups.expire(now)

    def _follow(self, packet: _Packet, message: dns.DnsMessage) -> list[NameRecord]:
        asked = message.id, message.name, message.query_type
        if not message.is_reply and packet.dst_port == dns.DNS_PORT:
            question = Question(packet.src, packet.src_port, packet.dst, *asked)
            return self._lookups.ask(question, packet.end, packet.mac)
        if message.is_reply and packet.src_port == dns.DNS_PORT:
            question = Question(packet.dst, packet.dst_port, packet.src, *asked)
            addresses = dns.addresses_of(message.name, message.answers)
            return self._lookups.answer(question, packet.end, message.result, addresses)
        return []

    def _read_mdns(self, packet: _Packet, payload: bytes) -> list[NameRecord]:
        # A sleep proxy or a reflector also announces the names of other hosts.
        own = (owner for owner, value in dns.announced_records(payload) if value == packet.src)
        name = next(filter(None, map(mdns_host_name, own)), "")
        return self._state(packet, NameKind.HOST_NAME, name) if name else []

    def _read_dhcp(self, packet: _Packet, payload: bytes) -> list[NameRecord]:
        request = dhcp.read_request(payload)
        if not request or not (request.relayed or packet.mac in (UNKNOWN, request.mac)):
            return []
        client = packet._replace(src=request.address, mac=request.mac or UNKNOWN)
        return self._state(client, NameKind.HOST_NAME, request.name)

    def _state(
        self, packet: _Packet, kind: NameKind, name: str, addresses: tuple[bytes, ...] = ()
    ) -> list[NameRecord]:
        """What the packet's sender states, unless it has just done so."""
        statement = hash((packet.src, packet.src_port, name, addresses))
        before = self._stated.get(statement)
        if before is not None and abs(packet.end - before) < REPEAT_SECONDS:
            return []
        self._stated[statement] = packet.end
        return [NameRecord(packet.end, kind, packet.src, name, addresses, mac=packet.mac)]


def _rows_with_names(packets: Packets) -> Ints:
    """The few packets that may hold a name, told by their ports and their first bytes."""
    protocol, src_port, dst_port = (
        getattr(packets.records, name) for name in ("protocol", "src_port", "dst_port")
    )
    starts, ends = packets.payload_bounds(slice(None))
    is_dns = (src_port == dns.DNS_PORT) | (dst_port == dns.DNS_PORT)
    is_stated = np.where(
        protocol == UDP,
        (src_port == dns.MDNS_PORT) | (dst_port == dhcp.DHCP_SERVER_PORT),
        tls.may_be_hello(packets.data, starts),
    )
    return rows_where((is_dns | is_stated) & (starts < ends))


def _framed(payload: bytes) -> list[dns.DnsMessage]:
    """The DNS messages in a TCP segment, where each follows its length."""
    messages: list[dns.DnsMessage] = []
    at = 0
    while len(messages) < MAX_MESSAGES_A_SEGMENT:
        start, at = at + 2, at + 2 + int.from_bytes(payload[at : at + 2])
        if not (message := dns.read_message(payload[start:at])):
            break
        messages.append(message)
    # Some programs send the length in a segment of its own.
    return messages or list(filter(None, [dns.read_message(payload)]))
