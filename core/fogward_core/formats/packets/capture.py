"""The frames in a pcap or pcapng stream, which need not be seekable."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from fogward_core.errors import InputError

MAX_RECORD_BYTES = 1 << 20
MAX_INTERFACES = 4096

# Byte order, and ticks in a second.
_PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e6),
    b"\xa1\xb2\xc3\xd4": (">", 1e6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e9),
    b"\xa1\xb2\x3c\x4d": (">", 1e9),
}
_SECTION = b"\x0a\x0d\x0d\x0a"
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _SIMPLE_PACKET = 1, 3
_PACKET_HEADERS = {2: "H2xIII4x", 6: "IIII4x"}  # the obsolete block, and the enhanced one
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14


class Frame(NamedTuple):
    """One captured frame, with its link-layer type as pcap numbers them."""

    time: float
    link_type: int
    data: bytes


class _Interface(NamedTuple):
    link_type: int
    ticks_per_second: int
    offset: int


class BrokenCaptureError(InputError):
    """Damage in a capture. Everything before it was readable, and nothing after it is."""


def is_capture(head: bytes) -> bool:
    return head[:4] in _PCAP_MAGICS or (head[:4] == _SECTION and head[8:12] in _BYTE_ORDERS)


def frames(stream: BinaryIO) -> Iterator[Frame]:
    magic = stream.read(4)
    try:
        if magic in _PCAP_MAGICS:
            yield from _pcap_frames(stream, *_PCAP_MAGICS[magic])
        else:
            yield from _pcapng_frames(stream, magic)
    except struct.error:
        raise BrokenCaptureError("the capture is cut short or damaged") from None


def _pcap_frames(stream: BinaryIO, order: str, ticks_per_second: float) -> Iterator[Frame]:
    (link_type,) = struct.unpack(f"{order}16xI", stream.read(20))
    link_type &= 0xFFFF  # the rest tells of a checksum after the frame
    header = struct.Struct(f"{order}III4x")
    while raw := stream.read(header.size):
        seconds, ticks, size = header.unpack(raw)
        yield Frame(seconds + ticks / ticks_per_second, link_type, _exactly(stream, size))


def _pcapng_frames(stream: BinaryIO, first_bytes: bytes) -> Iterator[Frame]:
    order, time = "<", 0.0
    interfaces: list[_Interface] = []
    while head := first_bytes + stream.read(12 - len(first_bytes)):
        first_bytes = b""
        if head[:4] == _SECTION:
            order, interfaces = _BYTE_ORDERS.get(head[8:], order), []
        kind, size = struct.unpack(f"{order}II4x", head)
        block = head[8:] + _exactly(stream, size - len(head))
        body = block[:-4]
        if block[-4:] != head[4:8]:
            raise BrokenCaptureError("a block of the capture is damaged")
        if kind == _INTERFACE:
            if len(interfaces) == MAX_INTERFACES:
                raise BrokenCaptureError(f"the capture has over {MAX_INTERFACES} interfaces")
            interfaces.append(_interface(body, order))
        elif kind == _SIMPLE_PACKET:  # it has no time of its own
            yield Frame(time, _numbered(interfaces, 0).link_type, body[4:])
        elif kind in _PACKET_HEADERS:
            number, high, low, size = struct.unpack_from(order + _PACKET_HEADERS[kind], body)
            link_type, ticks_per_second, offset = _numbered(interfaces, number)
            seconds, ticks = divmod(high << 32 | low, ticks_per_second)
            # Some writers stamp nonsense. Like libpcap, keep 32 bits of the seconds.
            time = (offset + seconds) % 2**32 + ticks / ticks_per_second
            yield Frame(time, link_type, body[20 : 20 + size])


def _interface(body: bytes, order: str) -> _Interface:
    (link_type,) = struct.unpack_from(f"{order}H6x", body)
    ticks_per_second, offset, at = 10**6, 0, 8
    while at < len(body):
        code, size = struct.unpack_from(f"{order}HH", body, at)
        if code == _RESOLUTION_OPTION:
            (power,) = struct.unpack_from("B", body, at + 4)
            ticks_per_second = 2 ** (power & 0x7F) if power & 0x80 else 10**power
        elif code == _OFFSET_OPTION:
            (offset,) = struct.unpack_from(f"{order}q", body, at + 4)
        at += 4 + size + -size % 4
    return _Interface(link_type, ticks_per_second, offset)


def _numbered(interfaces: list[_Interface], number: int) -> _Interface:
    if number >= len(interfaces):
        raise BrokenCaptureError("a packet names an interface that the capture does not describe")
    return interfaces[number]


def _exactly(stream: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= MAX_RECORD_BYTES:
        raise BrokenCaptureError(
            f"a record claims {size} bytes, and the most is {MAX_RECORD_BYTES}"
        )
    data = stream.read(size)
    if len(data) < size:
        raise BrokenCaptureError("the capture is cut short")
    return data
