"""Entries of the kernel's connection table as numpy records, from their netlink messages.

The attribute numbers are those of linux/netfilter/nfnetlink_conntrack.h.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fogward_agent.netlink import conntrack
from fogward_agent.netlink.messages import HEADER_BYTES, attribute, request, spans, split
from fogward_core.arrays import Array, Floats
from fogward_core.base.addresses import ADDRESS, IPV4_PREFIX, is_ipv4
from fogward_core.base.flows import COUNTERS, UNKNOWN
from fogward_core.errors import InputError

SEEN_REPLY, ASSURED = 0x2, 0x4  # in `status`

ENTRY = np.dtype(
    [
        ("time", "f8"),  # when it was read, in monotonic seconds
        ("src", ADDRESS),  # before any NAT
        ("dst", ADDRESS),  # whoever would answer, so after DNAT
        ("asked_dst", ADDRESS),  # before DNAT
        ("nat_src", ADDRESS),  # after a masquerade
        ("labels", "u8", 2),  # in dumps and in the event that opens it, but not in later events
        *((name, "i8") for name in COUNTERS),
        ("id", "u4"),  # the kernel's, which it reuses
        ("status", "u4"),
        *((name, "u2") for name in ("src_port", "dst_port", "asked_dst_port", "nat_src_port")),
        *((name, "u2") for name in ("icmp_id", "zone", "message_kind", "message_flags")),
        *((name, "u1") for name in ("protocol", "tcp_state", "tcp_tracking")),
    ],
    align=True,
)
"""One connection, as an event or a dump of the kernel's table describes it."""

_Path = tuple[int, ...]

# Where each field lies among the nested attributes, and its size there.
_FIELDS: dict[_Path, tuple[str, int]] = {
    (1, 1, 1): ("src", 4),
    (1, 1, 3): ("src", 16),
    (1, 1, 2): ("asked_dst", 4),
    (1, 1, 4): ("asked_dst", 16),
    (1, 2, 1): ("protocol", 1),
    (1, 2, 2): ("src_port", 2),
    (1, 2, 3): ("asked_dst_port", 2),
    (1, 2, 4): ("icmp_id", 2),
    (1, 2, 5): ("src_port", 1),  # ICMP's type
    (1, 2, 6): ("dst_port", 1),  # and code
    (1, 2, 7): ("icmp_id", 2),  # ICMPv6's
    (1, 2, 8): ("src_port", 1),
    (1, 2, 9): ("dst_port", 1),
    (1, 3): ("zone", 2),  # that holds for this direction only
    (2, 1, 1): ("dst", 4),  # the source of a reply
    (2, 1, 3): ("dst", 16),
    (2, 1, 2): ("nat_src", 4),  # where a reply goes
    (2, 1, 4): ("nat_src", 16),
    (2, 2, 2): ("dst_port", 2),
    (2, 2, 3): ("nat_src_port", 2),
    (3,): ("status", 4),
    (4, 1, 1): ("tcp_state", 1),
    (4, 1, 4): ("tcp_tracking", 2),  # the flags, and a mask
    (9, 1): ("src_packets", 8),
    (9, 2): ("src_bytes", 8),
    (10, 1): ("dst_packets", 8),
    (10, 2): ("dst_bytes", 8),
    (12,): ("id", 4),
    (18,): ("zone", 2),
    (22,): ("labels", 16),
}
_NESTS = {path[:depth] for path in _FIELDS for depth in range(1, len(path))}
_REQUIRED = "id", "src", "dst", "protocol"
_ATTRIBUTE_HEADER_BYTES = 4
_FIRST_ATTRIBUTE = HEADER_BYTES + 4  # after the address family
_ZONE_KIND = slice(-6, -4)  # in a request, which ends with that attribute
_MAX_LENGTHS, _MAX_LAYOUTS_OF_A_LENGTH = 256, 16


class _Layout(NamedTuple):
    """Reads any message that has the same attribute headers in the same places."""

    header_places: Array
    headers: bytes
    sources: Array  # for each byte of an entry, its place in the message
    is_copied: Array  # 0xFF for each byte of an entry that has a source, and else 0
    defaults: Array  # the other bytes


# A kernel writes a few dozen layouts, and walking the attributes costs many times a known one.
_layouts: defaultdict[int, deque[_Layout]] = defaultdict(
    lambda: deque(maxlen=_MAX_LAYOUTS_OF_A_LENGTH)
)


def parse_entries(
    messages: Sequence[bytes], times: Floats | float
) -> tuple[Array, list[InputError]]:
    """An entry for each sound message, in their order, and an error for each of the others."""
    by_length = defaultdict[int, list[int]](list)
    for row, length in enumerate(map(len, messages)):
        by_length[length].append(row)
    records = np.empty((len(messages), ENTRY.itemsize), np.uint8)
    errors: dict[int, InputError] = {}
    for length, rows in by_length.items():
        alike = np.frombuffer(b"".join(map(messages.__getitem__, rows)), np.uint8)
        errors |= _parse_alike(alike.reshape(len(rows), length), np.array(rows), records)
    entries = records.view(ENTRY)[:, 0]
    entries["time"] = times
    return np.delete(entries, list(errors)) if errors else entries, list(errors.values())


def requests_for(entries: Array) -> bytes:
    """A netlink request for the present state of each entry."""
    template, places, sources = _request_template()
    requests = np.tile(template, (len(entries), 1))
    records = np.frombuffer(entries.tobytes(), np.uint8).reshape(-1, ENTRY.itemsize)
    requests[:, places] = records[:, sources]
    # A kernel without zones refuses even zone 0, but passes over an attribute of kind 0.
    requests[entries["zone"] == 0, _ZONE_KIND] = 0
    requests[:, HEADER_BYTES] = np.where(is_ipv4(entries["src"]), *conntrack.FAMILIES)
    return requests.tobytes()


def _parse_alike(messages: Array, rows: Array, records: Array) -> dict[int, InputError]:
    """Fills these rows of `records` from a matrix of messages, one layout at a time."""
    errors = {}
    while len(rows):
        try:
            layout = _layout_for(messages[0])
        except InputError as error:
            errors[int(rows[0])] = error
            messages, rows = messages[1:], rows[1:]
            continue
        # Rows of another layout are written too, and again when their turn comes.
        records[rows] = messages.take(layout.sources, axis=1) & layout.is_copied | layout.defaults
        headers = messages.take(layout.header_places, axis=1)
        if headers.tobytes() == layout.headers * len(rows):
            break
        differs = (headers != np.frombuffer(layout.headers, np.uint8)).any(axis=1)
        messages, rows = messages[differs], rows[differs]
    return errors


def _layout_for(message: Array) -> _Layout:
    if len(_layouts) > _MAX_LENGTHS:
        _layouts.clear()
    for layout in _layouts[len(message)]:
        if message.take(layout.header_places).tobytes() == layout.headers:
            return layout
    _layouts[len(message)].appendleft(layout := _layout_of(message.tobytes()))
    return layout


def _layout_of(message: bytes) -> _Layout:
    if len(split(message)) != 1:
        raise InputError(f"{len(message)} bytes are not one netlink message")
    header_places, sources, found = [0, 1, 2, 3], np.full(ENTRY.itemsize, -1), set()
    sources[[*_bytes_of("message_kind"), *_bytes_of("message_flags")]] = 4, 5, 6, 7
    for path, start, end in _walk(message, (), _FIRST_ATTRIBUTE, len(message)):
        header_places += range(start - _ATTRIBUTE_HEADER_BYTES, start)
        if path in _FIELDS:
            name, size = _FIELDS[path]
            if end - start != size:
                raise InputError(f"a conntrack entry's {name} takes {end - start} bytes")
            found.add(name)
            targets = _targets(name, size)
            sources[targets] = range(start, start + len(targets))
    if missing := [name for name in _REQUIRED if name not in found]:
        raise InputError(f"a conntrack entry lacks its {' and '.join(missing)}")
    is_copied = np.where(sources >= 0, 0xFF, 0).astype(np.uint8)
    headers = bytes(map(message.__getitem__, header_places))
    return _Layout(np.array(header_places), headers, sources, is_copied, _blank() & ~is_copied)


@cache
def _blank() -> Array:
    """The bytes of an entry before a message fills it. An IPv4 address keeps their prefix."""
    blank = np.zeros(1, ENTRY)
    for name in ("src", "dst", "asked_dst", "nat_src"):
        blank[name] = IPV4_PREFIX + bytes(4)
    for name in COUNTERS:
        blank[name] = UNKNOWN
    return blank.view(np.uint8)


def _bytes_of(name: str) -> list[int]:
    assert ENTRY.fields
    kind, offset = ENTRY.fields[name][:2]
    return list(range(offset, offset + kind.itemsize))


def _targets(name: str, size: int) -> list[int]:
    """Where in an entry each byte of an attribute goes. Numbers come in big-endian order."""
    places = _bytes_of(name)
    if np.little_endian and ENTRY[name].kind != "V":
        places.reverse()
    return places[-size:]


def _walk(message: bytes, nest: _Path, at: int, end: int) -> Iterator[tuple[_Path, int, int]]:
    for kind, start, stop in spans(message, at, end):
        path = (*nest, kind)
        yield path, start, stop
        if path in _NESTS:
            yield from _walk(message, path, start, stop)


@cache
def _request_template() -> tuple[Array, list[int], list[int]]:
    """A request's bytes, the places in it to fill, and the bytes of an entry that go there.

    It has the attributes of both families and of every protocol. The kernel picks what it needs.
    """

    def nest(path: _Path) -> bytes:
        if path in _FIELDS:
            return attribute(path[-1], bytes(_FIELDS[path][1]))
        inner = sorted(each for each in (*_NESTS, *_FIELDS) if each[:-1] == path)
        return attribute(path[-1] | conntrack.NESTED, b"".join(map(nest, inner)))

    ends = attribute(1 | conntrack.NESTED, nest((1, 1)) + nest((1, 2)))
    message = request(conntrack.GET, bytes(4) + ends + nest((18,)))
    places, sources = list[int](), list[int]()
    for path, start, end in _walk(message, (), _FIRST_ATTRIBUTE, len(message)):
        if path in _FIELDS:
            places += range(start, end)
            sources += _targets(*_FIELDS[path])
    return np.frombuffer(message, np.uint8), places, sources
