"""What a capture shows: its packets, or the records in them if it is a capture of exports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from math import inf
from typing import BinaryIO

from fogward_core.arrays import Mask, rows_where
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import ICMP, ICMPV6, UDP, FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.formats.names.packets import PacketNameReader
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import Datagram, Skip, exported_records, is_export
from fogward_core.formats.packets.capture import BrokenCaptureError, read_frames
from fogward_core.formats.packets.copies import CopyDetector
from fogward_core.formats.packets.headers import Dissector, Packets
from fogward_core.formats.pairing.recorded import recorded_flows
from fogward_core.formats.pairing.records import RecordBatch

PACKETS_TO_TELL = 16
MAX_ICMP_AN_EXPORT = 3  # a host where no collector listens answers each export with an error

OnNames = Callable[[list[NameRecord]], None]


def captured_flows(
    stream: BinaryIO, decoder: ExportDecoder, skip: Skip, on_names: OnNames | None = None
) -> Iterator[FlowBatch]:
    blocks = _packets(stream, skip)
    if (first := next(blocks, None)) is None:
        return
    are_exports, blocks = _are_exports(first), chain([first], blocks)
    if are_exports:
        yield from recorded_flows(exported_records(_datagrams(blocks), decoder, skip))
    else:
        yield from recorded_flows(_records(blocks, on_names))


def _packets(stream: BinaryIO, skip: Skip) -> Iterator[Packets]:
    """Blocks that are not empty, whose `rows` are the frames' numbers in the file."""
    dissector, copies = Dissector(), CopyDetector()
    count, is_any_used = 0, False
    try:
        for frames in read_frames(stream):
            packets, damaged = dissector.dissect(frames)
            for row, reason in damaged.items():
                skip(count + 1 + row, reason)
            is_any_used |= bool(len(packets) or damaged)
            if len(packets) and len(packets := copies.without_copies(frames, packets)):
                yield replace(packets, rows=packets.rows + count + 1)
            count += len(frames)
    except BrokenCaptureError as error:
        if count == 0:
            raise
        skip(count + 1, f"{error}; the rest is lost")
    if not count:
        skip(1, "the capture holds no packet")
    elif not is_any_used:
        skip(1, "the capture holds no IP packet, only frames of other kinds, such as ARP")


def _records(blocks: Iterable[Packets], on_names: OnNames | None) -> Iterator[RecordBatch]:
    reader = PacketNameReader()
    for packets in blocks:
        if on_names and (names := reader.read(packets) + reader.expire(packets.records.end[-1])):
            on_names(names)
        yield packets.records
    if on_names and (names := reader.expire(inf)):
        on_names(names)


def _are_exports(packets: Packets) -> bool:
    """Whether the first packets are all exports, but for later fragments and some ICMP."""
    with_segment = rows_where(packets.segment_at < packets.ends)
    first = with_segment[: PACKETS_TO_TELL * (1 + MAX_ICMP_AN_EXPORT)]
    rows = first[~_is_icmp(packets)[first]][:PACKETS_TO_TELL]
    return (
        0 < len(first) <= len(rows) * (1 + MAX_ICMP_AN_EXPORT)
        and bool((packets.records.protocol[rows] == UDP).all())
        and all(map(is_export, packets.payloads(rows)))
    )


def _datagrams(blocks: Iterable[Packets]) -> Iterator[Datagram]:
    for packets in blocks:
        rows, records = rows_where(~_is_icmp(packets)), packets.records
        sources = records.src[rows].tolist()
        addresses = {each: format_address(each) for each in set(sources)}
        yield from map(
            Datagram,
            packets.rows[rows].tolist(),
            packets.payloads(rows),
            map(addresses.__getitem__, sources),
            records.src_port[rows].tolist(),
            records.end[rows].tolist(),
        )


def _is_icmp(packets: Packets) -> Mask:
    is_icmp: Mask = (packets.records.protocol == ICMP) | (packets.records.protocol == ICMPV6)
    return is_icmp
