"""An entry of the kernel's connection table, from its netlink message.

The attribute numbers are those of linux/netfilter/nfnetlink_conntrack.h.
"""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from fogward_agent.netlink.messages import spans
from fogward_core.base.flows import UNKNOWN
from fogward_core.errors import InputError

SEEN_REPLY, ASSURED = 0x2, 0x4  # in `status`
ESTABLISHED, TIME_WAIT, CLOSE = 3, 7, 8  # as `tcp_state`
LIBERAL = 0x08  # in `tcp_tracking`: set on a connection whose opening the kernel missed


class ConntrackEntry(NamedTuple):
    """One connection, as an event or a dump of the kernel's table describes it."""

    id: int  # the kernel's, which it reuses
    src: bytes  # 4 or 16 bytes, before any NAT
    dst: bytes  # whoever would answer, so after DNAT
    protocol: int
    src_port: int = 0
    dst_port: int = 0
    status: int = 0
    tcp_state: int = 0
    tcp_tracking: int = 0
    labels: bytes = b""  # in dumps and in the event that opens it, but not in later events
    asked_dst: bytes = b""  # before DNAT
    asked_dst_port: int = 0
    nat_src: bytes = b""  # after a masquerade
    nat_src_port: int = 0
    src_packets: int = UNKNOWN
    src_bytes: int = UNKNOWN
    dst_packets: int = UNKNOWN
    dst_bytes: int = UNKNOWN

    @property
    def counters(self) -> tuple[int, int, int, int]:
        return self[-4:]


_Path = tuple[int, ...]

# Where each field lies among the nested attributes, and its format.
_FIELDS: dict[_Path, tuple[str, str]] = {
    (1, 1, 1): ("src", "4s"),
    (1, 1, 3): ("src", "16s"),
    (1, 1, 2): ("asked_dst", "4s"),
    (1, 1, 4): ("asked_dst", "16s"),
    (1, 2, 3): ("asked_dst_port", "H"),
    (2, 1, 2): ("nat_src", "4s"),  # where a reply goes
    (2, 1, 4): ("nat_src", "16s"),
    (2, 2, 3): ("nat_src_port", "H"),
    (1, 2, 1): ("protocol", "B"),
    (1, 2, 2): ("src_port", "H"),
    (1, 2, 5): ("src_port", "B"),  # ICMP's type
    (1, 2, 6): ("dst_port", "B"),  # and code
    (1, 2, 8): ("src_port", "B"),  # ICMPv6's
    (1, 2, 9): ("dst_port", "B"),
    (2, 1, 1): ("dst", "4s"),  # the source of a reply
    (2, 1, 3): ("dst", "16s"),
    (2, 2, 2): ("dst_port", "H"),
    (3,): ("status", "I"),
    (4, 1, 1): ("tcp_state", "B"),
    (4, 1, 4): ("tcp_tracking", "Bx"),
    (9, 1): ("src_packets", "q"),
    (9, 2): ("src_bytes", "q"),
    (10, 1): ("dst_packets", "q"),
    (10, 2): ("dst_bytes", "q"),
    (12,): ("id", "I"),
    (22,): ("labels", "16s"),
}
_NESTS = {path[:depth] for path in _FIELDS for depth in range(1, len(path))}
_DEFAULTS = tuple(ConntrackEntry._field_defaults.values())
_HEADER_BYTES = 4  # of the payload, and of each attribute


class _Layout(NamedTuple):
    """Reads any message that has the same attribute headers in the same places."""

    mask: int
    headers: int
    unpack: Callable[[bytes], tuple[Any, ...]]
    arrange: Callable[[tuple[Any, ...]], tuple[Any, ...]]


# A kernel writes a few dozen layouts, and walking the attributes costs many times a known one.
_layouts: defaultdict[int, deque[_Layout]] = defaultdict(lambda: deque(maxlen=16))


def parse_entry(payload: bytes) -> ConntrackEntry:
    bits = int.from_bytes(payload)
    for layout in _layouts[len(payload)]:
        if bits & layout.mask == layout.headers:
            break
    else:
        _layouts[len(payload)].appendleft(layout := _layout_of(payload))
    return tuple.__new__(ConntrackEntry, layout.arrange(layout.unpack(payload) + _DEFAULTS))


def _layout_of(payload: bytes) -> _Layout:
    mask, pattern, names, at = bytearray(len(payload)), ">", [], 0
    for path, start, end in _walk(payload, (), _HEADER_BYTES, len(payload)):
        mask[start - _HEADER_BYTES : start] = b"\xff" * _HEADER_BYTES
        if path in _FIELDS:
            name, code = _FIELDS[path]
            if end - start != struct.calcsize(code):
                raise InputError(f"a conntrack entry's {name} takes {end - start} bytes")
            names.append(name)
            pattern, at = f"{pattern}{start - at}x{code}", end
    names += ConntrackEntry._field_defaults
    if missing := [name for name in ConntrackEntry._fields if name not in names]:
        raise InputError(f"a conntrack entry lacks its {' and '.join(missing)}")
    bits = int.from_bytes(mask)
    arrange = itemgetter(*map(names.index, ConntrackEntry._fields))
    headers = int.from_bytes(payload) & bits
    return _Layout(bits, headers, struct.Struct(pattern).unpack_from, arrange)


def _walk(payload: bytes, nest: _Path, at: int, end: int) -> Iterator[tuple[_Path, int, int]]:
    for kind, start, stop in spans(payload, at, end):
        path = (*nest, kind)
        yield path, start, stop
        if path in _NESTS:
            yield from _walk(payload, path, start, stop)
