"""Reads and writes netlink's messages and their attributes. See netlink(7)."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

from fogward_core.errors import InputError

ROUTE, NETFILTER = 0, 12
MAX_DATAGRAM_BYTES = 32_768  # the kernel fills no more, however large the buffer

_ERROR, _DONE = 2, 3
_REQUEST, _ACK, _DUMP = 0x1, 0x4, 0x300
_HEADER = struct.Struct("=IHH8x")
HEADER_BYTES = _HEADER.size
_LENGTH = struct.Struct("=I")
_ATTRIBUTE = struct.Struct("=HH")
_KIND_BITS = 0x3FFF  # the other two say "nested" and "big-endian"
_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55
_DROPS = struct.Struct("=32xI")

Message = tuple[int, int, bytes]  # kind, flags, payload


def connect(protocol: int, groups: int = 0) -> socket.socket:
    """Returns a non-blocking socket that is subscribed to a bit mask of groups."""
    if not hasattr(socket, "AF_NETLINK"):
        raise OSError(errno.EAFNOSUPPORT, "only Linux has netlink")
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    try:
        link.bind((0, groups))
    except OSError:
        link.close()
        raise
    return link


def set_buffer(link: socket.socket, size: int) -> None:
    """Sets the room for unread messages. The kernel doubles it, and uses only what they fill."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
    with suppress(PermissionError):  # in a user namespace, net.core.rmem_max is the limit
        link.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, size)


def dropped(link: socket.socket) -> int:
    """Returns how many messages have found the socket full, modulo 2**32."""
    count: int = _DROPS.unpack(link.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _DROPS.size))[0]
    return count


def ask(protocol: int, kind: int, payload: bytes, *, dump: bool = True) -> Iterator[Message]:
    """Sends a request on a new socket, and yields the answers."""
    with connect(protocol) as link:
        yield from ask_on(link, kind, payload, dump=dump)


def ask_on(link: socket.socket, kind: int, payload: bytes, *, dump: bool) -> Iterator[Message]:
    """Sends a request and yields the answers. The kernel answers at once, so nothing waits."""
    for part in answers(link, kind, payload, dump=dump):
        yield from map(_opened, part)


def answers(link: socket.socket, kind: int, payload: bytes, *, dump: bool) -> Iterator[list[bytes]]:
    """As `ask_on`, but yields the whole messages of each datagram."""
    send(link, kind, payload, _DUMP if dump else _ACK)
    while True:
        part = split(link.recv(MAX_DATAGRAM_BYTES))
        last, _, code = _opened(part[-1])
        if last in (_ERROR, _DONE):
            yield part[:-1]
            return _raise_code(code)
        yield part


def request(kind: int, payload: bytes, flags: int = 0) -> bytes:
    return _HEADER.pack(_HEADER.size + len(payload), kind, _REQUEST | flags) + payload


def nftables_batch(requests: bytes) -> bytes:
    """Returns requests as one transaction of nftables (nfnetlink.h)."""
    begin, end, subsystem = 0x10, 0x11, (10).to_bytes(4)
    return request(begin, subsystem) + requests + request(end, subsystem)


def send(link: socket.socket, kind: int, payload: bytes, flags: int = 0) -> None:
    """Sends a request. Without flags, the kernel answers only if it refuses."""
    link.send(request(kind, payload, flags))


def raise_if_refused(link: socket.socket) -> None:
    """Raises the error with which the kernel has answered a request. It takes no message."""
    with suppress(BlockingIOError):
        for kind, _, payload in messages(link.recv(MAX_DATAGRAM_BYTES, socket.MSG_PEEK)):
            if kind == _ERROR:
                _raise_code(payload)


def _raise_code(payload: bytes) -> None:
    if code := -struct.unpack_from("=i", payload)[0]:
        raise OSError(code, os.strerror(code))


def waiting(link: socket.socket, max_reads: int) -> Iterator[Message]:
    """Yields the messages that have come. `dropped` counts those that found no room."""
    for _ in range(max_reads):
        if not (received := datagrams(link, 1, MAX_DATAGRAM_BYTES)):
            return
        yield from messages(received[0])


def datagrams(link: socket.socket, max_count: int, max_bytes: int) -> list[bytes]:
    """Returns the datagrams that have come. `dropped` counts those that found no room."""
    received: list[bytes] = []
    while len(received) < max_count:
        try:
            # `extend` loops in C, and keeps what was read before the error that ends it.
            reads = repeat(link.fileno(), max_count - len(received))
            received.extend(map(os.read, reads, repeat(max_bytes)))
        except BlockingIOError:
            break
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
    return received


def messages(datagram: bytes) -> Iterator[Message]:
    return map(_opened, split(datagram))


def split(datagram: bytes) -> list[bytes]:
    """Returns each message of a datagram, with its header."""
    found, at, end = [], 0, len(datagram)
    while at + HEADER_BYTES <= end:
        (length,) = _LENGTH.unpack_from(datagram, at)
        if not HEADER_BYTES <= length <= end - at:
            raise InputError(f"a netlink message claims {length} bytes of {end - at}")
        found.append(datagram[at : at + length])
        at += (length + 3) & ~3
    return found


def _opened(message: bytes) -> Message:
    _, kind, flags = _HEADER.unpack_from(message)
    return kind, flags, message[HEADER_BYTES:]


def spans(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yields the kind of each attribute between two offsets, and its value's start and end."""
    while at + _ATTRIBUTE.size <= end:
        length, kind = _ATTRIBUTE.unpack_from(data, at)
        if not _ATTRIBUTE.size <= length <= end - at:
            raise InputError(f"a netlink attribute claims {length} bytes of {end - at}")
        yield kind & _KIND_BITS, at + _ATTRIBUTE.size, at + length
        at += (length + 3) & ~3


def attributes(data: bytes, at: int) -> dict[int, bytes]:
    return {kind: data[start:end] for kind, start, end in spans(data, at, len(data))}


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)
