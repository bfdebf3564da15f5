"""What a capture shows: its packets, or the records in them if it is a capture of exports."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from math import inf
from typing import BinaryIO, NamedTuple

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import UDP
from fogward_core.base.names import NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names.packets import PacketNameReader, udp_payload
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import Datagram, Skip, exported_records, is_export
from fogward_core.formats.netflow.recorded import ObservedRecord
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.packets.capture import BrokenCaptureError, frames
from fogward_core.formats.packets.headers import Dissector

PACKETS_TO_TELL = 16

OnNames = Callable[[list[NameRecord]], None]


class _Packet(NamedTuple):
    number: int
    record: OneWayRecord
    segment: bytes | None

    @property
    def payload(self) -> bytes:
        """Of UDP only."""
        if self.record.protocol != UDP or self.segment is None:
            return b""
        return udp_payload(self.segment)


def captured_records(
    stream: BinaryIO, decoder: ExportDecoder, skip: Skip, on_names: OnNames | None = None
) -> Iterator[ObservedRecord]:
    packets = _packets(stream, skip)
    first = list(islice(packets, PACKETS_TO_TELL))
    whole = [packet for packet in first if packet.segment is not None]
    if whole and all(is_export(packet.payload) for packet in whole):
        yield from exported_records(_datagrams(chain(first, packets)), decoder, skip)
    else:
        every = chain(first, packets)
        for _, record, _ in _reading_names(every, on_names) if on_names else every:
            yield "", record, record.end


def _reading_names(packets: Iterable[_Packet], on_names: OnNames) -> Iterator[_Packet]:
    reader = PacketNameReader()
    for packet in packets:
        if names := reader.expire(packet.record.end) + reader.read(packet.record, packet.segment):
            on_names(names)
        yield packet
    if names := reader.expire(inf):
        on_names(names)


def _packets(stream: BinaryIO, skip: Skip) -> Iterator[_Packet]:
    dissector = Dissector()
    number = 0
    try:
        for number, frame in enumerate(frames(stream), 1):
            try:
                dissected = dissector.dissect(frame)
            except InputError as error:
                skip(number, str(error))
                continue
            if dissected:
                yield _Packet(number, *dissected)
    except BrokenCaptureError as error:
        if number == 0:
            raise
        skip(number + 1, f"{error}; the rest is lost")


def _datagrams(packets: Iterable[_Packet]) -> Iterator[Datagram]:
    for packet in packets:
        record = packet.record
        address = format_address(record.src)
        yield Datagram(packet.number, packet.payload, address, record.src_port, record.end)
