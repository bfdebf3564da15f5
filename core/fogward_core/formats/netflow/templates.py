"""Templates: where each field that is read lies in the records of a set."""

import struct
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from fogward_core.arrays import Array
from fogward_core.formats.netflow.elements import (
    BITS,
    FIELD_OF,
    FIRST_NTOP_V9,
    NTOP,
    ROW,
    Element,
    bits,
)
from fogward_core.formats.netflow.headers import FIRST_DATA_SET, IPFIX, PAIR

MAX_VARIABLE_FIELDS = 128  # each takes memory for as long as its template is kept

_VARIABLE = 0xFFFF  # IPFIX's length for a field that states its own. H3C uses it in v9 too.
_LONG = 255  # a stated length that is followed by the real one, in two bytes
_ENTERPRISE_BIT = 0x8000
_MAX_REPEATS = 16
_PLACES = {name: place[1] for name, place in (ROW.fields or {}).items()}
_SIZES = {name: ROW[name].itemsize for name in _PLACES}
_EXACT_SIZES = {name: _SIZES[name] for name in _PLACES if name[-1] in "46"} | {"mac": 6}
_SOURCES = bits("src4", "src6", "nat_src4", "nat_src6")
_DESTINATIONS = bits("dst4", "dst6", "nat_dst4", "nat_dst6")


class Template:
    """The layout of one kind of record, as the bytes to copy into a ROW.

    Copying bytes reads a number of any width. A field that comes again, or under a second element,
    replaces the earlier one unless it is zero, as exporters fill what does not apply with zeros.
    """

    def __init__(self, fields: list[tuple[Element, int]], is_options: bool = False) -> None:
        self.is_options = is_options
        self.fields = 0  # as BITS
        self.size = 0  # of a record after `cut`
        self._end_uptime: int | None = None  # where it begins
        self._repeats: list[tuple[slice, slice]] = []
        # For each field of variable length, the fixed bytes before it and the bytes kept of it.
        self._variable: list[tuple[int, int]] = []
        self._tail = 0  # the fixed bytes after the last of them
        taken: list[int] = []
        placed: list[int] = []
        for element, length in fields:
            name = FIELD_OF.get(element, "")
            if length == _VARIABLE:
                length = _EXACT_SIZES.get(name) or _SIZES.get(name, 0)
                self._variable.append((self._tail, length))
                self._tail = 0
            else:
                self._tail += length
            self.size += length
            if _is_ntop(element):
                self.fields |= BITS["ntop"]
            elif name and length == _EXACT_SIZES.get(name, min(length, 8)) and length:
                self._place(name, min(length, _SIZES[name]), taken, placed)
        self._taken, self._placed = np.array(taken, np.intp), np.array(placed, np.intp)
        self.has_ends = bool(self.fields & _SOURCES and self.fields & _DESTINATIONS)
        self.end_uptime = None  # reads that field alone from a record
        if (before := self._end_uptime) is not None:
            self.end_uptime = struct.Struct(f"!{before}xI{self.size - before - 4}x")

    def _place(self, name: str, length: int, taken: list[int], placed: list[int]) -> None:
        """Puts the record's last bytes so far at the low end of a field."""
        end = _PLACES[name] + _SIZES[name]
        source = slice(self.size - length, self.size)
        if not self.fields & BITS[name]:
            self.fields |= BITS[name]
            taken += range(source.start, source.stop)
            placed += range(end - length, end)
        elif len(self._repeats) < _MAX_REPEATS:
            self._repeats.append((source, slice(_PLACES[name], end)))
        if name == "end_uptime" and length == _SIZES[name]:
            self._end_uptime = source.start

    def cut(self, body: bytes) -> tuple[bytes, int]:
        """A set's records at `size` bytes each and without the padding, and their number."""
        if self._variable:
            return self._cut_variable(body)
        size = self.size
        count = len(body) // size
        body = body[: count * size]
        if body.count(0, -size) == size:  # some exporters pad by more than a record
            count = -(-len(body.rstrip(b"\0")) // size)
            body = body[: count * size]
        return body, count

    def _cut_variable(self, body: bytes) -> tuple[bytes, int]:
        records, at, padding = [], 0, len(body.rstrip(b"\0"))
        try:
            while at < padding:
                parts = []
                for fixed, kept in self._variable:
                    parts.append(body[at : at + fixed])
                    length = body[at + fixed]
                    at += fixed + 1
                    if length == _LONG:
                        length = body[at] << 8 | body[at + 1]
                        at += 2
                    if kept:
                        parts.append(body[at : at + length][-kept:].rjust(kept, b"\0"))
                    at += length
                parts.append(body[at : at + self._tail])
                at += self._tail
                if at <= len(body):
                    records.append(b"".join(parts))
        except IndexError:
            pass  # what is left is less than a record, which is what padding is
        return b"".join(records), len(records)

    def fill(self, rows: Array, records: bytes) -> None:
        """Copies records that were `cut` into as many zeroed ROWs, seen as a matrix of bytes."""
        matrix = np.frombuffer(records, np.uint8).reshape(len(rows), self.size)
        rows[:, self._placed] = matrix[:, self._taken]
        for source, place in self._repeats:
            filled = matrix[:, source].any(axis=1)
            value = matrix[filled, source]
            rows[filled, place] = 0
            rows[filled, place.stop - value.shape[1] : place.stop] = value


def _is_ntop(element: Element) -> bool:
    return element[0] == NTOP if isinstance(element, tuple) else element >= FIRST_NTOP_V9


V5_TEMPLATE = Template(
    [(8, 4), (12, 4), (0, 8), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (0, 1), (6, 1),
     (4, 1), (0, 9)]
)  # fmt: skip


def read_templates(
    body: bytes, version: int, is_options: bool
) -> Iterator[tuple[int, Template | None]]:
    """Each template of a set with its id. One that is cut short, empty or too large is None."""
    at, header = 0, PAIR.size + 2 * is_options
    while at + header <= len(body):
        number, count = PAIR.unpack_from(body, at)
        if number < FIRST_DATA_SET and not (number and count):
            return  # padding
        if is_options and version != IPFIX:  # v9 gives the bytes of the scope and of the options
            count = (count + int.from_bytes(body[at + 4 : at + 6])) // PAIR.size
        if not count:  # a withdrawal, which RFC 7011 says to ignore over UDP
            at += PAIR.size
            continue
        start = at + header
        at = _end_of_fields(body, start, count, version)
        is_whole = at <= len(body)
        yield number, _template(body[start:at], version, is_options) if is_whole else None


def _end_of_fields(body: bytes, at: int, count: int, version: int) -> int:
    if version != IPFIX:
        return at + count * PAIR.size
    for _ in range(count):
        if at >= len(body):
            return at + 1
        at += 8 if body[at] << 8 & _ENTERPRISE_BIT else 4
    return at


@lru_cache(64)  # exporters repeat their templates, and equal ones are then converted together
def _template(layout: bytes, version: int, is_options: bool) -> Template | None:
    fields: list[tuple[Element, int]] = []
    pairs = struct.iter_unpack("!HH", layout)
    for element, length in pairs:
        if version == IPFIX and element & _ENTERPRISE_BIT:
            high, low = next(pairs)
            fields.append(((high << 16 | low, element ^ _ENTERPRISE_BIT), length))
        else:
            fields.append((element, length))
    lengths = [length for _, length in fields]
    is_usable = any(lengths) and lengths.count(_VARIABLE) <= MAX_VARIABLE_FIELDS
    return Template(fields, is_options) if is_usable else None
