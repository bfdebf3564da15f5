"""Frames as columns over one buffer, so that a field of all of them is read in one step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Array, Floats, Ints

MAX_RECORD_BYTES = 1 << 20

Buffer = bytes | memoryview
BYTE, WORD = np.dtype("u1"), np.dtype(">u2")


@dataclass(frozen=True, slots=True, eq=False)
class Frames:
    """Captured frames, which may be cut short and may lie anywhere within `data`."""

    data: Buffer
    offsets: Ints
    lengths: Ints  # as captured
    times: Floats
    link_types: Array  # as pcap numbers them

    @classmethod
    def of(cls, frames: Sequence[bytes], time: ArrayLike, link_type: ArrayLike) -> Self:
        lengths = np.fromiter(map(len, frames), np.int64, len(frames))
        times, link_types = np.full(len(frames), time, float), np.full(len(frames), link_type)
        return cls(b"".join(frames), lengths.cumsum() - lengths, lengths, times, link_types)

    def __len__(self) -> int:
        return len(self.offsets)


def read_at(data: Buffer, offsets: Array, layout: np.dtype[np.generic]) -> Array:
    """The value at each offset. One that does not lie wholly within `data` is arbitrary."""
    size = layout.itemsize
    if len(data) < size:
        data = bytes(size)
    # One value begins at every byte. numpy copies plain bytes much faster than it does fields.
    values = np.ndarray((len(data) - size + 1,), f"V{size}", data, strides=(1,))
    found: Array = values[np.minimum(offsets, len(values) - 1)].view(layout)
    return found


def slices(data: Buffer, starts: Ints, ends: Ints) -> list[bytes]:
    return [bytes(data[a:b]) for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]


def fields(size: int, /, **places: tuple[int, str]) -> np.dtype[np.void]:
    """The layout of a header of `size` bytes, from the offset and the type of each field."""
    offsets, formats = zip(*places.values(), strict=True)
    return np.dtype({"names": [*places], "formats": formats, "offsets": offsets, "itemsize": size})


def size_problem(size: int) -> str | None:
    """Why a record of a capture file cannot have this size."""
    if size <= MAX_RECORD_BYTES:
        return None
    return f"a record claims {size} bytes, and the most is {MAX_RECORD_BYTES}"
