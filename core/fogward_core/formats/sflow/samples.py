"""The layout of an sFlow datagram: a header, then samples, which each hold records.

Reference: Phaal and Lavine (2004), "sFlow Version 5", section 5.
"""

import struct
from typing import NamedTuple

from fogward_core.base.flows import ICMP, ICMPV6
from fogward_core.errors import InputError
from fogward_core.formats.packets.links import ETHERNET, RAW_IP

VERSION = 5

_ADDRESS_SIZES = {0: 0, 1: 4, 2: 16}  # by the address's type
_PAIR = struct.Struct("!II")
_AFTER_ADDRESS = struct.Struct("!IIII")
# Of a flow sample and an expanded one: the sampling rate, and the number of records.
_FLOW_SAMPLES = {1: struct.Struct("!8xI16xI"), 3: struct.Struct("!12xI24xI")}
_RAW_HEADER, _RAW_HEADER_FIELDS = 1, struct.Struct("!I8xI")
_LINK_TYPES = {1: ETHERNET, 11: RAW_IP, 12: RAW_IP}  # by sFlow's number of the protocol
# Records that some agents send in place of the packet's bytes.
_PARSED_HEADERS = {3: struct.Struct("!2xH3xB8s2xH2xH3xB"), 4: struct.Struct("!2xH3xB32s2xH2xH3xB")}
_IPV6_HEADER = 40


class Header(NamedTuple):
    """What precedes a datagram's samples."""

    agent: bytes  # its address, of 0, 4 or 16 bytes
    sub_agent: int
    sequence: int
    uptime: int  # milliseconds
    samples: int
    size: int


class SampledPacket(NamedTuple):
    """The first bytes of one packet in `rate`."""

    frame: bytes
    link_type: int
    rate: int


def read_header(data: bytes, start: int = 0) -> Header | None:
    """None if no datagram of this version begins there."""
    try:
        version, address_type = _PAIR.unpack_from(data, start)
        if version != VERSION or address_type not in _ADDRESS_SIZES:
            return None
        end = start + _PAIR.size + _ADDRESS_SIZES[address_type]
        sub_agent, sequence, uptime, samples = _AFTER_ADDRESS.unpack_from(data, end)
    except struct.error:
        return None
    size = end + _AFTER_ADDRESS.size - start
    return Header(data[start + _PAIR.size : end], sub_agent, sequence, uptime, samples, size)


def is_sflow(head: bytes) -> bool:
    return read_header(head) is not None


def datagram_size(data: bytes, start: int) -> int:
    """A datagram states no length, but each of its samples does."""
    header = read_header(data, start)
    assert header
    return _items(data, start + header.size, len(data), header.samples)[1] - start


def read_samples(data: bytes, header: Header) -> tuple[list[SampledPacket], list[str]]:
    """The packets, and a reason for each sample that is damaged. Counters are passed over."""
    samples, _ = _items(data, header.size, len(data), header.samples)
    packets, problems = [], []
    for kind, start, end in samples:
        if fields := _FLOW_SAMPLES.get(kind):
            try:
                packets.append(_packet(data, start, end, fields))
            except InputError as error:
                problems.append(str(error))
    if len(samples) < header.samples:
        problems.append("an sFlow datagram ends within its samples")
    return packets, problems


def _items(data: bytes, at: int, end: int, count: int) -> tuple[list[tuple[int, int, int]], int]:
    """The kind, start and end of each whole sample or record, and where the last one ends."""
    items: list[tuple[int, int, int]] = []
    for _ in range(count):
        if (start := at + _PAIR.size) > end:
            return items, end
        kind, size = _PAIR.unpack_from(data, at)
        if start + size > end or not kind:
            return items, end
        items.append((kind, start, start + size))
        at = start + size + -size % 4
    return items, at


def _packet(data: bytes, start: int, end: int, fields: struct.Struct) -> SampledPacket:
    if start + fields.size > end:
        raise InputError("an sFlow sample is too short")
    rate, count = fields.unpack_from(data, start)
    records, _ = _items(data, start + fields.size, end, count)
    for kind, at, until in records:
        if kind == _RAW_HEADER and (first := at + _RAW_HEADER_FIELDS.size) <= until:
            protocol, size = _RAW_HEADER_FIELDS.unpack_from(data, at)
            if link_type := _LINK_TYPES.get(protocol):
                return SampledPacket(data[first : min(first + size, until)], link_type, rate)
    for kind, at, until in records:
        if (layout := _PARSED_HEADERS.get(kind)) and at + layout.size <= until:
            return SampledPacket(_rebuilt(*layout.unpack_from(data, at)), RAW_IP, rate)
    raise InputError("an sFlow sample holds no Ethernet or IP header")


def _rebuilt(
    size: int, protocol: int, addresses: bytes, src_port: int, dst_port: int, flags: int
) -> bytes:
    """The headers of a packet with these fields, so that one dissector reads both forms."""
    if len(addresses) == 8:
        network = struct.pack("!BxH5xB2x", 0x45, size, protocol)
    else:
        network = struct.pack("!B3xHBx", 0x60, max(size - _IPV6_HEADER, 0), protocol)
    if protocol in (ICMP, ICMPV6):
        return network + addresses + bytes([src_port % 256, dst_port % 256])
    return network + addresses + struct.pack("!HH9xB", src_port, dst_port, flags)
