"""The frames in a pcap or pcapng stream, which need not be seekable, a block at a time."""

from collections.abc import Iterator
from typing import BinaryIO

from fogward_core.errors import InputError
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.pcap import PcapParser, is_pcap
from fogward_core.formats.packets.pcapng import PcapngParser, is_pcapng

BLOCK_BYTES = 1 << 20


class BrokenCaptureError(InputError):
    """Damage in a capture. Everything before it was readable, and nothing after it is."""


def is_capture(head: bytes) -> bool:
    return is_pcap(head) or is_pcapng(head)


def read_frames(stream: BinaryIO) -> Iterator[Frames]:
    waiting = stream.read(BLOCK_BYTES)
    parser = PcapParser(waiting) if is_pcap(waiting) else PcapngParser()
    while True:
        frames, used, damage = parser.parse(waiting)
        if len(frames):
            yield frames
        if damage:
            raise BrokenCaptureError(damage)
        if not (block := stream.read(BLOCK_BYTES)):
            break
        waiting = waiting[used:] + block
    if used < len(waiting):
        raise BrokenCaptureError("the capture is cut short")
