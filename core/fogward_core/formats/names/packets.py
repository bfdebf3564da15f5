"""Reads names from packets, for captures and for the live agent alike."""

from cachetools import LRUCache

from fogward_core.base.flows import TCP, UDP, UNKNOWN
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names import dhcp, dns, tls
from fogward_core.formats.names.lookups import REPEAT_SECONDS, LookupTable, Question
from fogward_core.formats.names.spelling import mdns_host_name
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.packets.capture import Frame
from fogward_core.formats.packets.headers import Dissector

MAX_MESSAGES_A_SEGMENT = 4
MAX_STATEMENTS = 512  # that are remembered, to tell a repetition

_RAW_IP = 101  # pcap's link type
_UDP_HEADER, _MIN_TCP_HEADER = 8, 20


class PacketNameReader:
    """Turns packets into look-ups, TLS server names and host names. It does no I/O.

    Hand it the packets of both directions in order, and call `expire` when none has come for a
    while, and with `math.inf` at the end. Times are Unix seconds. A packet that holds no name, or
    is malformed, gives nothing and raises nothing. TCP is not reassembled, so each segment is read
    as far as it goes, like a packet that the capture has cut short.
    """

    def __init__(self) -> None:
        self._dissector = Dissector()
        self._lookups = LookupTable()
        self._stated: LRUCache[int, float] = LRUCache(MAX_STATEMENTS)

    def read_ip(self, packet: bytes, at: float, mac: int = UNKNOWN) -> list[NameRecord]:
        """The names in a packet that starts with its IP header. `mac` is the sender's."""
        try:
            dissected = self._dissector.dissect(Frame(at, _RAW_IP, packet))
        except InputError:
            return []
        return self.read(dissected[0]._replace(mac=mac), dissected[1]) if dissected else []

    def read(self, packet: OneWayRecord, segment: bytes | None) -> list[NameRecord]:
        """The names in a packet as `Dissector` gives it, and any look-ups that it shows failed."""
        if not segment:
            return []
        is_dns = dns.DNS_PORT in (packet.src_port, packet.dst_port)
        if packet.protocol == TCP and len(segment) > _MIN_TCP_HEADER:
            payload = segment[(segment[12] >> 4) * 4 :]
            if name := tls.server_name(payload):
                return self._state(packet, NameKind.SERVER_NAME, name, (packet.dst,))
            if is_dns:
                return [found for each in _framed(payload) for found in self._follow(packet, each)]
        elif packet.protocol == UDP:
            if is_dns:
                message = dns.read_message(udp_payload(segment))
                return self._follow(packet, message) if message else []
            if packet.src_port == dns.MDNS_PORT:
                return self._read_mdns(packet, udp_payload(segment))
            if packet.dst_port == dhcp.DHCP_SERVER_PORT:
                return self._read_dhcp(packet, udp_payload(segment))
        return []

    def expire(self, now: float) -> list[NameRecord]:
        """The look-ups that have had no reply for too long."""
        return self._lookups.expire(now)

    def _follow(self, packet: OneWayRecord, message: dns.DnsMessage) -> list[NameRecord]:
        asked = message.id, message.name, message.query_type
        if not message.is_reply and packet.dst_port == dns.DNS_PORT:
            question = Question(packet.src, packet.src_port, packet.dst, *asked)
            return self._lookups.ask(question, packet.end, packet.mac)
        if message.is_reply and packet.src_port == dns.DNS_PORT:
            question = Question(packet.dst, packet.dst_port, packet.src, *asked)
            addresses = dns.addresses_of(message.name, message.answers)
            return self._lookups.answer(question, packet.end, message.result, addresses)
        return []

    def _read_mdns(self, packet: OneWayRecord, payload: bytes) -> list[NameRecord]:
        # A sleep proxy or a reflector also announces the names of other hosts.
        own = (owner for owner, value in dns.announced_records(payload) if value == packet.src)
        name = next(filter(None, map(mdns_host_name, own)), "")
        return self._state(packet, NameKind.HOST_NAME, name) if name else []

    def _read_dhcp(self, packet: OneWayRecord, payload: bytes) -> list[NameRecord]:
        request = dhcp.read_request(payload)
        if not request or not (request.relayed or packet.mac in (UNKNOWN, request.mac)):
            return []
        client = packet._replace(src=request.address, mac=request.mac or UNKNOWN)
        return self._state(client, NameKind.HOST_NAME, request.name)

    def _state(
        self, packet: OneWayRecord, kind: NameKind, name: str, addresses: tuple[bytes, ...] = ()
    ) -> list[NameRecord]:
        """What the packet's sender states, unless it has just done so."""
        statement = hash((packet.src, packet.src_port, name, addresses))
        before = self._stated.get(statement)
        if before is not None and abs(packet.end - before) < REPEAT_SECONDS:
            return []
        self._stated[statement] = packet.end
        return [NameRecord(packet.end, kind, packet.src, name, addresses, mac=packet.mac)]


def udp_payload(segment: bytes) -> bytes:
    """Without the padding of a short frame."""
    return segment[_UDP_HEADER : int.from_bytes(segment[4:6])]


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
