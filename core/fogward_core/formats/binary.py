"""Which reader, if any, takes a file that is not text."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import bare_datagrams, is_export, sightings
from fogward_core.formats.netflow.recorded import recorded_flows
from fogward_core.formats.packets.capture import is_capture
from fogward_core.formats.packets.traffic import captured

Reader = Callable[[BinaryIO, Callable[[int, str], None]], Iterator[FlowBatch]]


def reader_for(head: bytes, exports: ExportDecoder | None = None) -> Reader | None:
    """`head` is the first 64 bytes after decompression.

    A reader takes the stream at its start, and a callback for the number (from 1) of each record
    that it skips and the reason. It raises InputError if the file cannot be used at all. Files
    that are read with the same `exports` share their NetFlow templates.
    """
    decoder = exports or ExportDecoder()
    if is_capture(head):
        return lambda stream, skip: recorded_flows(captured(stream, decoder, skip))
    if is_export(head):
        return lambda stream, skip: recorded_flows(
            sightings(bare_datagrams(stream, skip), decoder, skip)
        )
    return None
