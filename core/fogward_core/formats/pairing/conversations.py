"""The columns that hold what the records between two ends add up to, and their keys."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask
from fogward_core.base.addresses import ADDRESS, words
from fogward_core.base.hashing import hash_combine
from fogward_core.formats.pairing.icmp import end_ports
from fogward_core.formats.pairing.marks import HEARD

# The bits of `opening`, which tell of a conversation's first record.
SIDE = 1  # the side that sent it
SINGLE = 2  # it is one packet, and not a sample
PARTIAL = 4  # what it answers may have gone unseen
EARLY = 8  # the recording had only just begun

# `latest` has the newest record's traits in its low byte, and above that its sampling plus one.
UNCOUNTED, SAMPLING_SHIFT = 128, 8

ROW_BITS = 14  # the low bits of a key are zero, to make room for a row's number when sorting
_ODD, _OTHER_ODD = np.uint64(0xC2B2AE3D27D4EB4F), np.uint64(0x165667B19E3779F9)

_COLUMNS = {
    "key": np.uint64, "id": np.uint64, "src": ADDRESS, "dst": ADDRESS, "src_port": np.uint16,
    "dst_port": np.uint16, "protocol": np.uint8, "opening": np.uint8, "marks": np.uint32,
    "start": np.float64, "packets": np.int64, "size": np.int64, "mac": np.int64,
    "end": np.float64, "latest": np.int64, "observed": np.float64, "since": np.float64,
    "number": np.int64,
}  # fmt: skip
_columns_of = attrgetter(*_COLUMNS)
_SIDED = ("marks", "start", "packets", "size", "mac")


@dataclass(frozen=True, slots=True, eq=False)
class Conversations:
    """Conversations, each as it stood at some moment, from which two-way flows are reported."""

    key: Array
    id: Array
    # Of the first record.
    src: Array
    dst: Array
    src_port: Array
    dst_port: Array
    protocol: Array
    opening: Array
    # These have two rows, one for each side.
    marks: Array
    start: Floats  # infinite for a side that has not been heard
    packets: Ints
    size: Ints
    mac: Ints
    # Of all records, or of the newest.
    end: Floats
    latest: Ints
    observed: Floats
    # Of the first record that has not been reported: when it came, and how many came before it.
    since: Floats
    number: Ints

    @classmethod
    def zeros(cls, size: int) -> Self:
        shapes = dict.fromkeys(_SIDED, (2, size))
        return cls(*(np.zeros(shapes.get(name, size), kind) for name, kind in _COLUMNS.items()))

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(*[column.take(rows, -1) for column in _columns_of(self)])

    def __setitem__(self, rows: Ints, other: Self) -> None:
        both = np.concatenate([rows, rows + len(self)])
        for name in _COLUMNS:
            getattr(self, name).put(both if name in _SIDED else rows, getattr(other, name))

    @property
    def paired(self) -> Mask:
        paired: Mask = (self.marks[0] & self.marks[1] & HEARD).astype(bool)
        return paired


def keys_and_sides(
    exporter: Array,
    src: Array,
    dst: Array,
    src_port: Array,
    dst_port: Array,
    protocol: Array,
    secret: int,
) -> tuple[Array, Mask]:
    """For each record a hash that both directions share, and which of the two it goes in.

    Records with one hash are one conversation. Whoever knows the `secret` can choose IPv6 addresses
    that give many flows the same hash.
    """
    ends = end_ports(protocol, src_port, dst_port) * _ODD
    high, low = words(np.concatenate([src, dst])).T
    ends = (ends.ravel() + high * _OTHER_ODD) * np.uint64(secret | 1)
    sender, receiver = hash_combine(ends, low).reshape(2, -1)
    keys = hash_combine(sender + receiver, exporter * _ODD + protocol)
    return keys << ROW_BITS, sender > receiver


def order_by_key(keys: Array) -> tuple[Ints, Array]:
    """The rows by key and then by number, and their keys. A stable argsort takes far longer."""
    packed = keys | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    rows = packed & (1 << ROW_BITS) - 1
    return rows.view(np.int64), packed ^ rows
