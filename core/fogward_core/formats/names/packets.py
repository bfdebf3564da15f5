"""Reads names from packets, for captures and for the live agent alike."""

from collections import OrderedDict
from math import inf

import numpy as np

from fogward_core.arrays import Ints, rows_where
from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.flows import TCP, UDP, UNKNOWN
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.formats.names import dhcp, dns, tls
from fogward_core.formats.names.lookups import REPEAT_SECONDS, LookupTable
from fogward_core.formats.names.spelling import mdns_host_name
from fogward_core.formats.packets.frames import slices
from fogward_core.formats.packets.headers import Packets

MAX_MESSAGES_A_SEGMENT = 4
MAX_STATEMENTS = 512  # that are remembered, to tell a repetition

_COLUMNS = ("src", "src_port", "dst", "dst_port", "end", "mac")
_Packet = tuple[bytes, int, bytes, int, float, int]  # those columns of one record


class PacketNameReader:
    """Turns packets into look-ups, TLS server names and host names. It does no I/O.

    Hand it the packets of both directions in order, and call `expire` when none has come for a
    while, and with `math.inf` at the end. Times are Unix seconds. A packet that holds no name, or
    is malformed, gives nothing and raises nothing. TCP is not reassembled, so each segment is read
    as far as it goes, like a packet that the capture has cut short.
    """

    def __init__(self) -> None:
        self._lookups = LookupTable()
        self._stated: OrderedDict[int, float] = OrderedDict()

    def read(self, packets: Packets) -> list[NameRecord]:
        """The names in the packets, and any look-ups that they show to have failed."""
        (rows, payloads), records, names = _with_names(packets), packets.records, []
        found = zip(*(getattr(records, name)[rows].tolist() for name in _COLUMNS), strict=True)
        protocols = records.protocol[rows].tolist()
        for packet, protocol, payload in zip(found, protocols, payloads, strict=True):
            _, src_port, _, dst_port, _, _ = packet
            is_dns = dns.DNS_PORT in (src_port, dst_port)
            if protocol == TCP:
                names += self._read_tcp(packet, payload, is_dns)
            elif is_dns:
                names += self._follow(packet, dns.read_message(payload))
            elif src_port == dns.MDNS_PORT:
                names += self._read_mdns(packet, payload)
            else:
                names += self._read_dhcp(packet, payload)
        return names

    def expire(self, now: float) -> list[NameRecord]:
        """The look-ups that have had no reply for too long."""
        return self._lookups.expire(now)

    def _follow(self, packet: _Packet, message: dns.DnsMessage | None) -> list[NameRecord]:
        if message is None:
            return []
        src, src_port, dst, dst_port, at, mac = packet
        number, name, query_type, reply = message
        if not reply and dst_port == dns.DNS_PORT:
            return self._lookups.ask((src, src_port, dst, number, name, query_type), at, mac)
        if reply and src_port == dns.DNS_PORT:
            question = dst, dst_port, src, number, name, query_type
            return self._lookups.expire(at) + self._lookups.answer(question, at, *reply)
        return []

    def _read_tcp(self, packet: _Packet, payload: bytes, is_dns: bool) -> list[NameRecord]:
        if name := tls.server_name(payload):
            _, _, server, _, _, _ = packet
            return self._state(packet, NameKind.SERVER_NAME, name, (server,))
        messages = _framed(payload) if is_dns else []
        return [found for each in messages for found in self._follow(packet, each)]

    def _read_mdns(self, packet: _Packet, payload: bytes) -> list[NameRecord]:
        # A sleep proxy or a reflector also announces the names of other hosts.
        src, *_ = packet
        if src.removeprefix(IPV4_PREFIX) not in payload:  # as in most, which need not be read
            return []
        own = (owner for owner, value in dns.announced_records(payload) if value == src)
        name = next(filter(None, map(mdns_host_name, own)), "")
        return self._state(packet, NameKind.HOST_NAME, name) if name else []

    def _read_dhcp(self, packet: _Packet, payload: bytes) -> list[NameRecord]:
        _, src_port, dst, dst_port, at, mac = packet
        request = dhcp.read_request(payload)
        if not request or not (request.relayed or mac in (UNKNOWN, request.mac)):
            return []
        client = request.address, src_port, dst, dst_port, at, request.mac or UNKNOWN
        return self._state(client, NameKind.HOST_NAME, request.name)

    def _state(
        self, packet: _Packet, kind: NameKind, name: str, addresses: tuple[bytes, ...] = ()
    ) -> list[NameRecord]:
        """What the packet's sender states, unless it has just done so."""
        src, src_port, _, _, at, mac = packet
        statement = hash((src, src_port, name, addresses))
        before = self._stated.pop(statement, inf)
        is_repeated = abs(at - before) < REPEAT_SECONDS
        self._stated[statement] = before if is_repeated else at
        if len(self._stated) > MAX_STATEMENTS:
            self._stated.popitem(last=False)
        return [] if is_repeated else [NameRecord(at, kind, src, name, addresses, mac=mac)]


def _with_names(packets: Packets) -> tuple[Ints, list[bytes]]:
    """The few rows that may hold a name, by their ports and first bytes, and their payloads."""
    records = packets.records
    protocol, src_port, dst_port = records.protocol, records.src_port, records.dst_port
    starts, ends = packets.payload_bounds(slice(None))
    is_dns = (src_port == dns.DNS_PORT) | (dst_port == dns.DNS_PORT)
    is_stated = np.where(
        protocol == UDP,
        (src_port == dns.MDNS_PORT) | (dst_port == dhcp.DHCP_SERVER_PORT),
        tls.may_be_hello(packets.data, starts),
    )
    rows = rows_where((is_dns | is_stated) & (starts < ends))
    return rows, slices(packets.data, starts[rows], ends[rows])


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
