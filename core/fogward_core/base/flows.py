"""FlowBatch is the one record type that every source produces."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.base.addresses import ADDRESS
from fogward_core.errors import InputError

UNKNOWN = -1
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16

MAX_COUNT = 2**53  # of packets or bytes; a float is exact up to it
MAX_TIME = 1e11  # the year 5138; a stamp in milliseconds lies beyond it


class Phase(IntEnum):
    """Whether a report tells of a flow's start, its progress or its end."""

    START = 0
    UPDATE = 1
    END = 2


COLUMNS: dict[str, np.dtype[np.generic]] = {
    "id": np.dtype("<u8"),
    "phase": np.dtype("u1"),
    "observed": np.dtype("<f8"),
    "start": np.dtype("<f8"),
    "duration": np.dtype("<f8"),
    "src": ADDRESS,
    "dst": ADDRESS,
    "src_port": np.dtype("<u2"),
    "dst_port": np.dtype("<u2"),
    "protocol": np.dtype("u1"),
    "src_packets": np.dtype("<i8"),
    "src_bytes": np.dtype("<i8"),
    "dst_packets": np.dtype("<i8"),
    "dst_bytes": np.dtype("<i8"),
    "handshake": np.dtype("i1"),
    "refused": np.dtype("i1"),
    "tcp_flags": np.dtype("<i2"),
    "src_mac": np.dtype("<i8"),
    "sampling": np.dtype("<i4"),
}
COUNTERS = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")
OPTIONAL = (*COUNTERS, "handshake", "refused", "tcp_flags", "src_mac", "sampling")

LIMITS: dict[str, tuple[float, float]] = {
    "phase": (0, Phase.END.value),
    "observed": (0, MAX_TIME),
    "start": (0, MAX_TIME),
    "duration": (0, MAX_TIME),
    **dict.fromkeys(COUNTERS, (UNKNOWN, MAX_COUNT)),
    "handshake": (UNKNOWN, 1),
    "refused": (UNKNOWN, 1),
    "tcp_flags": (UNKNOWN, 0xFFF),
    "src_mac": (UNKNOWN, 2**48 - 1),
    "sampling": (UNKNOWN, 2**24),
}


@dataclass(frozen=True, slots=True, eq=False)
class FlowBatch:
    """Reports about flows, one column an attribute, in the order in which they arrived.

    `src` is the side that opened the connection. A flow may be reported several times under one
    `id`, with counters that run from its start. Optional columns hold UNKNOWN, which is not zero.
    """

    id: Array
    phase: Array
    observed: Floats  # Unix seconds at which the source saw what this report says
    start: Floats
    duration: Floats
    src: Array
    dst: Array
    src_port: Array  # for ICMP, the type
    dst_port: Array  # for ICMP, the code
    protocol: Array
    src_packets: Ints
    src_bytes: Ints  # IP bytes, headers included
    dst_packets: Ints
    dst_bytes: Ints
    handshake: Array  # 1 once TCP's handshake completed, or another protocol got an answer
    refused: Array  # 1 if the other side turned the connection down
    tcp_flags: Array  # every flag that `src` sent
    src_mac: Ints
    sampling: Array  # the source saw one packet in this many
    # Not a column, and never sent or saved. From a source that sees NAT: for each flow, the hashes
    # of its five-tuple before and after translation, by which other sensors may name it.
    nat_tuples: Array | None = None

    @classmethod
    def of(cls, **given: ArrayLike) -> Self:
        """A batch from columns or scalars; by default each flow is reported once, at its end."""
        size = np.size(given["id"])
        defaults: dict[str, ArrayLike] = {
            **dict.fromkeys(OPTIONAL, UNKNOWN),
            "phase": Phase.END,
            "observed": np.add(given["start"], given["duration"]),
        }
        columns = {}
        for name, value in (defaults | given).items():
            column = np.asarray(value, COLUMNS[name])
            columns[name] = column if column.shape == (size,) else np.full(size, column)
        return cls(**columns)

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        columns = {
            name: np.concatenate([np.empty(0, dtype), *(getattr(b, name) for b in batches)])
            for name, dtype in COLUMNS.items()
        }
        if any(b.nat_tuples is not None for b in batches):
            columns["nat_tuples"] = np.concatenate([b._nat_tuples_or_zeros() for b in batches])
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | Array) -> Self:
        nat_tuples = None if self.nat_tuples is None else self.nat_tuples[rows]
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        return type(self)(**columns, nat_tuples=nat_tuples)

    def _nat_tuples_or_zeros(self) -> Array:
        return np.zeros((len(self), 2), np.uint64) if self.nat_tuples is None else self.nat_tuples

    def check(self) -> None:
        """Refuse values that no flow can have. Call it on whatever came from outside."""
        for name, (low, high) in LIMITS.items():
            column = getattr(self, name)
            allowed = (column >= low) & (column <= high)
            if np.count_nonzero(allowed) < len(allowed):
                row = int(allowed.argmin())
                raise InputError(f"flow {row}: {name} is {column[row]}, not {low} to {high:.0f}")
