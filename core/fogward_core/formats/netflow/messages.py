"""Export messages that were saved to a file, bare or in the packets that carried them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from fogward_core.formats.netflow.datagrams import MAX_DATAGRAM_BYTES
from fogward_core.formats.netflow.datagrams import Datagram as Datagram
from fogward_core.formats.netflow.decoder import FORMAT_NAMES, FORMATS, ExportDecoder
from fogward_core.formats.pairing.records import RecordBatch

Skip = Callable[[int, str], None]

_HEAD_SIZE, _MIN_MESSAGE_BYTES = 64, 16
_BLOCK_SIZE = 1 << 18
_MAX_LEADING_ZEROS = 3  # of a version number in four bytes
_ZEROS = re.compile(rb"\0*")


def is_export(head: bytes) -> bool:
    found = FORMATS.get(head[:2])
    return found is not None and found.recognises(head)


def exported_records(
    datagrams: Iterable[Datagram], decoder: ExportDecoder, skip: Skip
) -> Iterator[RecordBatch]:
    for datagram in datagrams:
        decoder.feed(datagram)
        if decoder.is_full and len(records := _taken(decoder, skip)):
            yield records
    if len(records := _taken(decoder, skip)):
        yield records


def _taken(decoder: ExportDecoder, skip: Skip) -> RecordBatch:
    records = decoder.take()
    skipped = sorted(decoder.problems.skipped, key=lambda each: each[0].number)
    decoder.problems.clear()
    for datagram, count, reason in skipped:
        for _ in range(count):
            skip(datagram.number, reason)
    return records


def bare_datagrams(stream: BinaryIO, skip: Skip) -> Iterator[Datagram]:
    """Messages back to back, as a collector that only appends would leave them."""
    number, block, start, has_more = 0, b"", 0, True
    while True:
        while has_more and len(block) - start < MAX_DATAGRAM_BYTES + _HEAD_SIZE:
            more = stream.read(_BLOCK_SIZE)
            block, start, has_more = block[start:] + more, 0, bool(more)
        if is_export(head := block[start : start + _HEAD_SIZE]):
            size = FORMATS[head[:2]].size(block, start)
        elif head.startswith(b"\0\0") or head == b"\0":
            start += _padding(block, start)
            continue
        elif head:
            size = 0
        else:
            return
        number += 1
        if not _MIN_MESSAGE_BYTES <= size <= MAX_DATAGRAM_BYTES:
            skip(number, f"a message is not {FORMAT_NAMES}; the rest is lost")
            return
        yield Datagram(number, block[start : start + size])
        start += size


def _padding(block: bytes, start: int) -> int:
    """Some exporters pad a datagram with zeros. The last few may begin the next message."""
    zeros = _ZEROS.match(block, start)
    assert zeros
    return max(zeros.end() - start - _MAX_LEADING_ZEROS, 1)
