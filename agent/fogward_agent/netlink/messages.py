"""Reads and writes netlink's messages and their attributes. See netlink(7)."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from fogward_core.errors import InputError

ROUTE, NETFILTER = 0, 12
MAX_DATAGRAM_BYTES = 32_768  # the kernel fills no more, however large the buffer

_ERROR, _DONE = 2, 3
_REQUEST, _ACK, _DUMP = 0x1, 0x4, 0x300
_HEADER = struct.Struct("=IHH8x")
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
    send(link, kind, payload, _DUMP if dump else _ACK)
    while True:
        for message in messages(link.recv(MAX_DATAGRAM_BYTES)):
            if message[0] not in (_ERROR, _DONE):
                yield message
            else:
                return _raise_code(message[2])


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
        try:
            yield from messages(link.recv(MAX_DATAGRAM_BYTES))
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise


def messages(datagram: bytes) -> Iterator[Message]:
    at, end = 0, len(datagram)
    while at + _HEADER.size <= end:
        length, kind, flags = _HEADER.unpack_from(datagram, at)
        if not _HEADER.size <= length <= end - at:
            raise InputError(f"a netlink message claims {length} bytes of {end - at}")
        yield kind, flags, datagram[at + _HEADER.size : at + length]
        at += (length + 3) & ~3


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
