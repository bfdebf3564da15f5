"""Export messages that were saved to a file, bare or in the packets that carried them."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from fogward_core.formats.netflow.decoder import MAX_DATAGRAM_BYTES, ExportDecoder
from fogward_core.formats.netflow.recorded import ObservedRecord

Skip = Callable[[int, str], None]

_V5_HEADER, _V5_RECORD, _V5_MAX_RECORDS = 24, 48, 30
_HEADER_SIZES = {9: 20, 10: 16}
_TEMPLATE_SETS = {9: (0, 1), 10: (2, 3)}
_FIRST_DATA_SET = 256
_PAIR = struct.Struct("!HH")


class Datagram(NamedTuple):
    """One export message, with its number in the file and where it came from."""

    number: int
    payload: bytes
    address: str = ""
    port: int = 0
    captured: float | None = None


def is_export(head: bytes) -> bool:
    if len(head) < _V5_HEADER:
        return False
    version, count = _PAIR.unpack_from(head)
    if version not in _HEADER_SIZES:
        return bool(version == 5 and 1 <= count <= _V5_MAX_RECORDS)
    kind, length = _PAIR.unpack_from(head, _HEADER_SIZES[version])
    return length >= _PAIR.size and (kind in _TEMPLATE_SETS[version] or kind >= _FIRST_DATA_SET)


def exported_records(
    datagrams: Iterable[Datagram], decoder: ExportDecoder, skip: Skip
) -> Iterator[ObservedRecord]:
    for number, payload, address, port, captured in datagrams:
        export = decoder.decode(payload, address, port)
        for problem in export.problems:
            skip(number, problem)
        for record in export.records:
            yield address, record, export.time if captured is None else captured


def bare_datagrams(stream: BinaryIO, skip: Skip) -> Iterator[Datagram]:
    """Messages back to back, as a collector that only appends would leave them."""
    number, waiting = 0, b""
    while waiting := waiting + stream.read(MAX_DATAGRAM_BYTES + _PAIR.size - len(waiting)):
        # Some exporters pad a datagram with zeros. A message begins with only one.
        if waiting.startswith(b"\0\0"):
            waiting = b"\0" + waiting.lstrip(b"\0")
            continue
        if waiting == b"\0":
            return
        number += 1
        size = _size(waiting) if is_export(waiting) else 0
        if not _HEADER_SIZES[10] <= size <= MAX_DATAGRAM_BYTES:
            limit = f"of up to {MAX_DATAGRAM_BYTES} bytes"
            skip(number, f"not a NetFlow or IPFIX message {limit}; the rest is lost")
            return
        yield Datagram(number, waiting[:size])
        waiting = waiting[size:]


def _size(messages: bytes) -> int:
    version, count = map(int, _PAIR.unpack_from(messages))
    if version == 5:
        return _V5_HEADER + count * _V5_RECORD
    if version == 10:
        return count
    # v9 states no length. But set ids 2 to 255 are unused, so a version number ends the sets.
    size = _HEADER_SIZES[9]
    while size + _PAIR.size <= len(messages):
        kind, length = _PAIR.unpack_from(messages, size)
        if length < _PAIR.size or kind in (5, *_HEADER_SIZES):
            break
        size += length
    return size
