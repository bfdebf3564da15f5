"""RecordBatch holds one-way records: what exporters send, and packets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.base.addresses import ADDRESS
from fogward_core.base.flows import UNKNOWN

# The bits of `traits`, which are what an exporter says about a record.
TOTALS = 1  # the counters run from `start`, and may repeat an earlier record's
OPENER = 2  # `src` opened the flow
RUNNING = 4  # more is to come
ENDED = 8  # the flow is over, whatever its TCP flags say
FIRST_FLAGS = 16  # the TCP flags may be those of the first packet alone
ONE_WAY = 32  # the other direction may not be reported, so its silence means nothing

COLUMNS: dict[str, np.dtype[np.generic]] = {
    "exporter": np.dtype("<u8"),
    "observed": np.dtype("<f8"),
    "src": ADDRESS,
    "dst": ADDRESS,
    "src_port": np.dtype("<u2"),
    "dst_port": np.dtype("<u2"),
    "protocol": np.dtype("u1"),
    "start": np.dtype("<f8"),
    "end": np.dtype("<f8"),
    "packets": np.dtype("<i8"),
    "size": np.dtype("<i8"),
    "flags": np.dtype("<i2"),
    "mac": np.dtype("<i8"),
    "sampling": np.dtype("<i4"),
    "traits": np.dtype("u1"),
    "quoted_protocol": np.dtype("<i2"),
    "quoted_dst": ADDRESS,
    "quoted_src_port": np.dtype("<u2"),
    "quoted_dst_port": np.dtype("<u2"),
}
_DEFAULTS: dict[str, ArrayLike] = {
    **dict.fromkeys(("packets", "size", "flags", "mac", "sampling", "quoted_protocol"), UNKNOWN),
    **dict.fromkeys(("exporter", "traits", "quoted_src_port", "quoted_dst_port"), 0),
    "quoted_dst": np.zeros((), ADDRESS),
}


@dataclass(frozen=True, slots=True, eq=False)
class RecordBatch:
    """What went one way between two hosts, a row for each exported record or single packet.

    The rows are in the order in which they arrived. What an exporter does not send is UNKNOWN.
    """

    exporter: Array  # any number; only the records of one exporter are paired
    observed: Floats  # Unix seconds at which the record arrived
    src: Array
    dst: Array
    src_port: Array  # for ICMP, the type
    dst_port: Array  # for ICMP, the code
    protocol: Array
    start: Floats
    end: Floats
    packets: Ints
    size: Ints  # IP bytes
    flags: Array  # TCP's
    mac: Ints  # of `src`
    sampling: Array  # one packet in this many was seen; the counters are not multiplied by it
    traits: Array
    # The packet that a captured ICMP error is about, which came from the error's `dst`.
    quoted_protocol: Array  # UNKNOWN if nothing is quoted
    quoted_dst: Array
    quoted_src_port: Array
    quoted_dst_port: Array

    @classmethod
    def of(cls, **given: ArrayLike) -> Self:
        """A batch from columns or scalars, as long as `src`.

        It needs the five-tuple and `start`. `end` defaults to `start`, and `observed` to `end`.
        """
        size = np.size(given["src"])
        end = given.get("end", given["start"])
        columns = {}
        for name, value in (_DEFAULTS | {"end": end, "observed": end} | given).items():
            column = np.asarray(value, COLUMNS[name])
            columns[name] = column if column.shape == (size,) else column.repeat(size)
        return cls(**columns)

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        if not batches:
            return cls(**{name: np.empty(0, dtype) for name, dtype in COLUMNS.items()})
        return cls(*(np.concatenate([getattr(each, name) for each in batches]) for name in COLUMNS))

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in COLUMNS))
