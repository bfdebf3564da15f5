"""The frames in a pcap or pcapng stream, which need not be seekable, a block at a time."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import BinaryIO, cast

import numpy as np

from fogward_core.errors import InputError
from fogward_core.formats.packets.frames import MAX_RECORD_BYTES, Frames
from fogward_core.formats.packets.pcap import PcapParser, is_pcap
from fogward_core.formats.packets.pcapng import PcapngParser, is_pcapng

FRAMES_A_BLOCK = 8192  # enough to hide the fixed cost of each column
FIRST_BLOCK_BYTES, MAX_BLOCK_BYTES = 1 << 18, 1 << 21
_MAX_RECORD_HEADER = 24  # and the size of a pcap file's header


class BrokenCaptureError(InputError):
    """Damage in a capture. Everything before it was readable, and nothing after it is."""


def is_capture(head: bytes) -> bool:
    return is_pcap(head) or is_pcapng(head)


def read_frames(stream: BinaryIO) -> Iterator[Frames]:
    """Each block's `data` is overwritten by the next, as new memory costs more than all else."""
    buffer = np.empty(MAX_BLOCK_BYTES + MAX_RECORD_BYTES + _MAX_RECORD_HEADER, np.uint8).data
    read_into = cast(BufferedIOBase, stream).readinto
    size = read_into(buffer[:FIRST_BLOCK_BYTES])
    head = bytes(buffer[:size][:_MAX_RECORD_HEADER])
    parser = PcapParser(head) if is_pcap(head) else PcapngParser()
    while True:
        frames, used, damage = parser.parse(buffer[:size])
        if len(frames):
            yield frames
        if damage:
            raise BrokenCaptureError(damage)
        rest = size - used
        buffer[:rest] = buffer[used:size]
        wanted = min(FRAMES_A_BLOCK * size // max(len(frames), 1), MAX_BLOCK_BYTES)
        if (size := rest + read_into(buffer[rest : rest + wanted])) == rest:
            break
    if rest:
        raise BrokenCaptureError("the capture is cut short")
