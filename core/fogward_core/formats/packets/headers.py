"""Reads the headers of a frame into a record of one packet. Tunnels are not opened."""

import struct
from collections import OrderedDict
from contextlib import suppress

from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.netflow.records import ICMP_ERRORS, OneWayRecord
from fogward_core.formats.packets.capture import Frame
from fogward_core.formats.packets.copies import CopyDetector

MAX_FRAGMENTED = 4096

_ETHERNET, _COOKED, _COOKED_V2 = 1, 113, 276
_BARE_IP = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}  # link type: bytes before IP
_IP_TYPES = (0x0800, 0x86DD)
_VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
_PPPOE, _PPP_IP_TYPES = 0x8864, (0x21, 0x57)
_IPV6_OPTIONS, _IPV6_FRAGMENT = (0, 43, 60), 44
_WITH_PORTS = (TCP, UDP, 33, 132, 136)  # and DCCP, SCTP and UDP-Lite

_ICMP_HEADER = 8

_WORD = struct.Struct("!H")
_PORTS = struct.Struct("!HH")
_IPV4 = struct.Struct("!BxHHHxB2x4s4s")
_IPV6 = struct.Struct("!4xHBx16s16s")
_MORE_FRAGMENTS, _OFFSET = 0x2000, 0x1FFF

_Fragment = tuple[int, int]  # the datagram's id, and the fragment's offset in it
_Network = tuple[bytes, bytes, int, int, int, _Fragment | None]


class Dissector:
    """Reads packet headers, and remembers the ports of first fragments for the later ones."""

    def __init__(self) -> None:
        self._fragmented: OrderedDict[tuple[bytes, bytes, int], tuple[int, int]] = OrderedDict()
        self._copies = CopyDetector()

    def dissect(self, frame: Frame) -> tuple[OneWayRecord, bytes | None] | None:
        """The packet and what follows its IP headers, which is None for a later fragment.

        None for a frame that is not IP or repeats a packet, and InputError for a damaged one.
        """
        time, link_type, data = frame
        try:
            at, mac = _link(link_type, data)
            if at is None:
                return None
            if link_type in (_COOKED, _COOKED_V2):
                packet_type = data[1] if link_type == _COOKED else None
                if self._copies.is_copy(time, data[:at], data[at:], packet_type):
                    return None
            src, dst, protocol, size, at, fragment = _network(data, at)
            if fragment and fragment[1]:
                ports = self._fragmented.get((src, dst, fragment[0]), (0, 0))
                flags, segment = UNKNOWN, None
            else:
                segment = data[at:]
                ports, flags = _transport(protocol, segment)
                if fragment:
                    self._fragmented[src, dst, fragment[0]] = ports
                    if len(self._fragmented) > MAX_FRAGMENTED:
                        self._fragmented.popitem(last=False)
        except (struct.error, IndexError):
            raise InputError("a packet ends within its headers") from None
        record = OneWayRecord(src, dst, *ports, protocol, time, time, 1, size, flags, mac, 1)
        if segment and (protocol, ports[0]) in ICMP_ERRORS:
            record = record._replace(quoted=_quoted(record, segment))
        return record, segment


def _quoted(error: OneWayRecord, segment: bytes) -> OneWayRecord | None:
    """The packet that an ICMP error is about, if that is readable and came from its receiver."""
    with suppress(struct.error, IndexError, InputError):
        src, dst, protocol, _, at, fragment = _network(segment, _ICMP_HEADER)
        if src == error.dst and not (fragment and fragment[1]):
            ports, _ = _transport(protocol, segment[at:])
            return OneWayRecord(src, dst, *ports, protocol, error.start, error.end)
    return None


def _link(link_type: int, data: bytes) -> tuple[int | None, int]:
    """Where the IP header is, if there is one, and the sender's MAC."""
    if link_type in _BARE_IP:
        return _BARE_IP[link_type], UNKNOWN
    if link_type == _ETHERNET:
        type_at, at, mac = 12, 14, data[6:12]
    elif link_type == _COOKED:
        type_at, at, mac = 14, 16, data[6:12] if data[5] == 6 else b""
    elif link_type == _COOKED_V2:
        type_at, at, mac = 0, 20, data[12:18] if data[11] == 6 else b""
    else:
        raise InputError(f"link type {link_type} is not Ethernet, Linux cooked, loopback or raw IP")
    (kind,) = _WORD.unpack_from(data, type_at)
    while kind in _VLAN_TYPES:
        (kind,), at = _WORD.unpack_from(data, at + 2), at + 4
    if kind == _PPPOE and _WORD.unpack_from(data, at + 6)[0] in _PPP_IP_TYPES:
        return at + 8, UNKNOWN
    return at if kind in _IP_TYPES else None, int.from_bytes(mac) or UNKNOWN


def _network(data: bytes, at: int) -> _Network:
    """Source, destination, protocol, IP bytes, where the segment is, and which fragment."""
    fragment = None
    if 0x45 <= data[at] <= 0x4F:
        first, size, number, place, protocol, src, dst = _IPV4.unpack_from(data, at)
        if place & (_MORE_FRAGMENTS | _OFFSET):
            fragment = number, place & _OFFSET
        size = size or len(data) - at  # zero, if the card was left to cut the segment up
        return IPV4_PREFIX + src, IPV4_PREFIX + dst, protocol, size, at + first % 16 * 4, fragment
    if data[at] >> 4 != 6:
        raise InputError("a packet has a damaged IP header")
    size, protocol, src, dst = _IPV6.unpack_from(data, at)
    at += _IPV6.size
    while protocol in _IPV6_OPTIONS or protocol == _IPV6_FRAGMENT:
        if protocol == _IPV6_FRAGMENT:
            protocol, place, number = struct.unpack_from("!BxHI", data, at)
            fragment, at = (number, place >> 3), at + 8
            if fragment[1]:
                break
        else:
            protocol, at = data[at], at + 8 * (data[at + 1] + 1)
    return src, dst, protocol, _IPV6.size + size, at, fragment


def _transport(protocol: int, segment: bytes) -> tuple[tuple[int, int], int]:
    if protocol in (ICMP, ICMPV6):
        return (segment[0], segment[1]), UNKNOWN
    if protocol not in _WITH_PORTS:
        return (0, 0), UNKNOWN
    # A scanner may cut the TCP header into fragments, and the flags then come later.
    has_flags = protocol == TCP and len(segment) > 13
    return _PORTS.unpack_from(segment), segment[13] if has_flags else UNKNOWN
