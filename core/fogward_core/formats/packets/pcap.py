"""The pcap file format."""

import struct
from contextlib import suppress

import numpy as np

from fogward_core.arrays import rows_where
from fogward_core.errors import InputError
from fogward_core.formats.packets.frames import (
    MAX_RECORD_BYTES,
    Buffer,
    Frames,
    fields,
    read_at,
    size_problem,
)
from fogward_core.formats.packets.links import link_problem

_FILE_HEADER, _MAGIC = 24, np.dtype(">u4")
_JOINED = "another pcap file begins here (give the files one by one, or join them with mergecap)"
# Ticks in a second, and the size of a record's header. The last is what a FRITZ!Box writes.
_VARIANTS = {0xA1B2C3D4: (1e6, 16), 0xA1B23C4D: (1e9, 16), 0xA1B2CD34: (1e6, 24)}
_MAGICS = {
    struct.pack(f"{order}I", magic): (order, *variant)
    for magic, variant in _VARIANTS.items()
    for order in "<>"
}


def is_pcap(head: bytes) -> bool:
    return head[:4] in _MAGICS


class PcapParser:
    """Finds the frames in successive blocks of a pcap file, given the file's start."""

    def __init__(self, head: bytes) -> None:
        if len(head) < _FILE_HEADER:
            raise InputError("the capture is cut short")
        order, self._ticks_per_second, self._header_size = _MAGICS[head[:4]]
        # The upper half tells of a checksum after the frame.
        self._link_type = struct.unpack_from(f"{order}20xI", head)[0] & 0xFFFF
        if problem := link_problem(self._link_type):
            raise InputError(problem)
        self._length = struct.Struct(f"{order}8xI")
        self._stamp = fields(8, seconds=(0, f"{order}u4"), ticks=(4, f"{order}u4"))
        self._magic, self._start = int.from_bytes(head[:4]), _FILE_HEADER

    def parse(self, data: Buffer) -> tuple[Frames, int, str | None]:
        """The whole records' frames, the bytes that they take, and any damage that follows them."""
        bounds, self._start = np.array(self._walk(data, self._start), np.int64), 0
        lengths, damage = np.diff(bounds) - self._header_size, None
        count = len(lengths) - int(bounds[-1] > len(data))
        if len(too_long := rows_where(lengths > MAX_RECORD_BYTES)):
            count = int(too_long[0])
            damage = size_problem(int(lengths[count]))
        if len(joined := rows_where(read_at(data, bounds[:count], _MAGIC) == self._magic)):
            count, damage = int(joined[0]), _JOINED
        starts = bounds[:count]
        stamps = read_at(data, starts, self._stamp)
        times = stamps["seconds"] + stamps["ticks"] / self._ticks_per_second
        link_types = np.full(count, self._link_type, np.uint16)
        frames = Frames(data, starts + self._header_size, lengths[:count], times, link_types)
        return frames, int(bounds[count]), damage

    def _walk(self, data: Buffer, at: int) -> list[int]:
        """Where each record begins. This is the one step that is taken for every packet."""
        bounds, length_at, header_size = [], self._length.unpack_from, self._header_size
        with suppress(struct.error):  # at the end of the data
            while True:
                bounds.append(at)
                at += length_at(data, at)[0] + header_size
        return bounds
