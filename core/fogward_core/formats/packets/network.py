"""Reads IPv4 and IPv6 headers and the ports behind them, as columns. Tunnels are not opened."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Ints, rows_where
from fogward_core.base.addresses import ADDRESS, IPV4_PREFIX
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, UNKNOWN
from fogward_core.formats.packets.frames import BYTE, Buffer, fields, read_at

MAX_EXTENSION_HEADERS = 32

CUT, BAD_HEADER, LONG_CHAIN = 1, 2, 3
FAULTS = {
    CUT: "a packet ends within its headers",
    BAD_HEADER: "a packet has a damaged IP header",
    LONG_CHAIN: f"a packet has over {MAX_EXTENSION_HEADERS} IPv6 extension headers",
}
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = 0, 1, 2

_IPV4 = fields(
    20,
    first=(0, "u1"),
    size=(2, ">u2"),
    id=(4, ">u2"),
    place=(6, ">u2"),
    protocol=(9, "u1"),
    src=(12, "u4"),
    dst=(16, "u4"),
)
_IPV6 = fields(40, size=(4, ">u2"), protocol=(6, "u1"), src=(8, "V16"), dst=(24, "V16"))
_EXTENSION = fields(2, protocol=(0, "u1"), size=(1, "u1"))
_FRAGMENT = fields(8, place=(2, ">u2"), id=(4, ">u4"))
_PORTS = fields(4, src=(0, ">u2"), dst=(2, ">u2"))
_TYPE_AND_CODE = fields(2, src=(0, "u1"), dst=(1, "u1"))
_MORE_FRAGMENTS, _OFFSET, _FRAGMENT_HEADER, _FLAGS_AT = 0x2000, 0x1FFF, 44, 13
_MAPPED = np.frombuffer(IPV4_PREFIX, "u4")[2]

# By an IP header's first byte. It is 0 unless that begins an IPv4 header.
_IPV4_HEADER_SIZE = np.array([n % 16 * 4 if 0x45 <= n <= 0x4F else 0 for n in range(256)])
# By protocol.
_IS_EXTENSION, _PORT_BYTES = np.zeros(256, bool), np.zeros(256, np.int64)
_IS_EXTENSION[[0, 43, _FRAGMENT_HEADER, 60]] = True
_PORT_BYTES[[TCP, UDP, 33, 132, 136]] = _PORTS.itemsize  # and DCCP, SCTP and UDP-Lite
_PORT_BYTES[[ICMP, ICMPV6]] = _TYPE_AND_CODE.itemsize


@dataclass(slots=True, eq=False)
class Headers:
    """What the IP and transport headers of some packets say. A row with a fault says nothing."""

    faults: Array  # 0, or a key of FAULTS
    src: Array
    dst: Array
    protocol: Array
    size: Ints  # IP bytes
    segment_at: Ints  # what follows the IP headers
    fragment: Array  # WHOLE, FIRST_FRAGMENT or LATER_FRAGMENT
    datagram_id: Array  # of a fragment
    src_port: Array  # for ICMP, the type; 0 in a later fragment
    dst_port: Array
    flags: Array

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in self.__slots__))


def read_headers(data: Buffer, at: Ints, ends: Ints) -> Headers:
    """Of the packets that begin at `at`, and were captured up to `ends`."""
    header, captured = read_at(data, at, _IPV4), ends - at
    header_size = _IPV4_HEADER_SIZE.take(header["first"])
    headers = _as_ipv4(header, at + header_size)
    if len(unsized := rows_where(headers.size == 0)):  # the card was left to cut the segment up
        headers.size[unsized] = captured[unsized]
    if len(others := rows_where(header_size == 0)):
        is_ipv6 = header["first"][others] >> 4 == 6
        headers.faults[others[~is_ipv6]] = BAD_HEADER
        _read_ipv6(data, headers, others[is_ipv6], at, ends)
    _read_ports(data, headers, ends)
    headers.faults[captured < _IPV4.itemsize] = CUT
    return headers


def _as_ipv4(header: Array, segment_at: Ints) -> Headers:
    count = len(header)
    addresses = np.zeros((2, count, 4), np.uint32)
    addresses[:, :, 2], addresses[0, :, 3], addresses[1, :, 3] = (
        _MAPPED,
        header["src"],
        header["dst"],
    )
    src, dst = addresses.view(ADDRESS)[:, :, 0]
    fragment, place = np.zeros(count, np.uint8), header["place"]
    if len(rows := rows_where(place & (_MORE_FRAGMENTS | _OFFSET))):
        fragment[rows] = np.where(place[rows] & _OFFSET, LATER_FRAGMENT, FIRST_FRAGMENT)
    return Headers(
        faults=np.zeros(count, np.uint8),
        src=src,
        dst=dst,
        protocol=header["protocol"].copy(),
        size=header["size"].astype(np.int64),
        segment_at=segment_at,
        fragment=fragment,
        datagram_id=header["id"].astype(np.uint32),
        src_port=np.zeros(count, np.uint16),
        dst_port=np.zeros(count, np.uint16),
        flags=np.zeros(count, np.int16),
    )


def _read_ipv6(data: Buffer, headers: Headers, rows: Ints, at: Ints, ends: Ints) -> None:
    at = at[rows]
    header, at = read_at(data, at, _IPV6), at + _IPV6.itemsize
    headers.src[rows], headers.dst[rows] = header["src"], header["dst"]
    headers.size[rows] = header["size"].astype(np.int64) + _IPV6.itemsize
    headers.protocol[rows], headers.segment_at[rows] = header["protocol"], at
    headers.fragment[rows] = WHOLE
    headers.faults[rows[at > ends[rows]]] = CUT
    for depth in range(MAX_EXTENSION_HEADERS + 1):
        if not len(rows := rows[_IS_EXTENSION[headers.protocol[rows]]]):
            return
        rows = rows[(headers.faults[rows] == 0) & (headers.fragment[rows] != LATER_FRAGMENT)]
        if depth < MAX_EXTENSION_HEADERS:
            _pass_extension(data, headers, rows, ends[rows])
    headers.faults[rows] = LONG_CHAIN


def _pass_extension(data: Buffer, headers: Headers, rows: Ints, ends: Ints) -> None:
    at, is_fragment = headers.segment_at[rows], headers.protocol[rows] == _FRAGMENT_HEADER
    extension = read_at(data, at, _EXTENSION)
    needed = np.where(is_fragment, _FRAGMENT.itemsize, _EXTENSION.itemsize)
    headers.faults[rows[at + needed > ends]] = CUT
    headers.protocol[rows] = extension["protocol"]
    headers.segment_at[rows] = at + 8 + 8 * (extension["size"].astype(np.int64) * ~is_fragment)
    if len(rows := rows[is_fragment]):
        fragment = read_at(data, at[is_fragment], _FRAGMENT)
        headers.fragment[rows] = np.where(fragment["place"] >> 3, LATER_FRAGMENT, FIRST_FRAGMENT)
        headers.datagram_id[rows] = fragment["id"]


def _read_ports(data: Buffer, headers: Headers, ends: Ints) -> None:
    at, needed = headers.segment_at, _PORT_BYTES.take(headers.protocol)
    captured = ends - at
    needed[headers.fragment == LATER_FRAGMENT] = 0
    ports, has_ports = read_at(data, at, _PORTS), needed == _PORTS.itemsize
    np.copyto(headers.src_port, ports["src"], where=has_ports)
    np.copyto(headers.dst_port, ports["dst"], where=has_ports)
    if len(icmp := rows_where(needed == _TYPE_AND_CODE.itemsize)):
        kind = read_at(data, at[icmp], _TYPE_AND_CODE)
        headers.src_port[icmp], headers.dst_port[icmp] = kind["src"], kind["dst"]
    if len(cut := rows_where(captured < needed)):
        headers.faults[cut[(needed[cut] > 0) & (headers.faults[cut] == 0)]] = CUT
    # A scanner may cut the TCP header into fragments, and the flags then come later.
    has_flags = has_ports & (headers.protocol == TCP) & (captured > _FLAGS_AT)
    headers.flags[:] = read_at(data, at + _FLAGS_AT, BYTE)
    headers.flags[~has_flags] = UNKNOWN
