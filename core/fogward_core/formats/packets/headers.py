"""Turns frames into a record for each packet."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Ints, rows_where
from fogward_core.base.flows import TCP, UDP
from fogward_core.formats.packets.frames import BYTE, WORD, Buffer, Frames, read_at, slices
from fogward_core.formats.packets.links import UNREAD_LINK, find_ip, link_problem
from fogward_core.formats.packets.network import (
    FAULTS,
    FIRST_FRAGMENT,
    LATER_FRAGMENT,
    Headers,
    read_headers,
)
from fogward_core.formats.pairing.icmp import is_icmp_error
from fogward_core.formats.pairing.records import RecordBatch

MAX_FRAGMENTED = 4096

_ICMP_HEADER = _UDP_HEADER = 8


@dataclass(frozen=True, slots=True, eq=False)
class Packets:
    """The IP packets among some frames: a record for each, and where its bytes are in `data`."""

    data: Buffer
    records: RecordBatch
    rows: Ints  # of the frames that they came from
    ip_at: Ints
    segment_at: Ints  # what follows the IP headers; at the end for a later fragment
    ends: Ints  # of what was captured

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Array) -> Self:
        columns = self.rows, self.ip_at, self.segment_at, self.ends
        return type(self)(self.data, self.records[rows], *(column[rows] for column in columns))

    def payload_bounds(self, rows: Ints | slice) -> tuple[Ints, Ints]:
        """Where the payload begins and ends for TCP and UDP. It is empty for other protocols."""
        at, ends, protocol = self.segment_at[rows], self.ends[rows], self.records.protocol[rows]
        tcp_header = read_at(self.data, at + 12, BYTE) >> 4 << 2
        starts = at + np.where(protocol == TCP, tcp_header, _UDP_HEADER)
        # UDP's length leaves out the padding of a short frame.
        stated = at + read_at(self.data, at + 4, WORD) * (protocol == UDP)
        return starts, np.where(protocol == TCP, ends, np.minimum(stated, ends))

    def payloads(self, rows: Ints) -> list[bytes]:
        return slices(self.data, *self.payload_bounds(rows))


class Dissector:
    """Reads packet headers, and remembers the ports of first fragments for the later ones.

    A packet may be cut anywhere after its ports. Its size is then still the one that its IP header
    states, and its TCP flags may be unknown.
    """

    def __init__(self) -> None:
        self._fragmented: OrderedDict[tuple[bytes, bytes, int], tuple[int, int]] = OrderedDict()

    def dissect(self, frames: Frames, macs: Ints | None = None) -> tuple[Packets, dict[int, str]]:
        """The packets, and the reason for each row of `frames` that is damaged.

        Frames that are not IP are in neither. `macs` are the senders', for frames that show none.
        """
        at, found_macs = find_ip(frames)
        rows, ends = np.arange(len(frames)), frames.offsets + frames.lengths
        damaged = _unread_links(frames, rows_where(at == UNREAD_LINK))
        if len(with_ip := rows_where(at >= 0)) < len(rows):
            rows, at, ends = with_ip, at[with_ip], ends[with_ip]
        headers = read_headers(frames.data, at, ends)
        if len(bad := rows_where(headers.faults)):
            reasons = (FAULTS[fault] for fault in headers.faults[bad].tolist())
            damaged = dict(
                sorted([*damaged.items(), *zip(rows[bad].tolist(), reasons, strict=True)])
            )
            good = headers.faults == 0
            headers, rows, at, ends = headers[good], rows[good], at[good], ends[good]
        if len(fragments := rows_where(headers.fragment)):
            self._follow_fragments(headers, fragments, ends)
        records = _records(
            headers, frames.times[rows], (found_macs if macs is None else macs)[rows]
        )
        _add_quoted(records, frames.data, headers.segment_at, ends)
        return Packets(frames.data, records, rows, at, headers.segment_at, ends), damaged

    def _follow_fragments(self, headers: Headers, rows: Ints, ends: Ints) -> None:
        """Gives each later fragment the ports of its first, and no segment."""
        its, known, found = headers[rows], self._fragmented, []
        datagrams = zip(its.src.tolist(), its.dst.tolist(), its.datagram_id.tolist(), strict=True)
        stated = zip(its.src_port.tolist(), its.dst_port.tolist(), strict=True)
        for datagram, ports, kind in zip(datagrams, stated, its.fragment.tolist(), strict=True):
            if kind == FIRST_FRAGMENT:
                known[datagram] = ports
                if len(known) > MAX_FRAGMENTED:
                    known.popitem(last=False)
            found.append(known.get(datagram, ports))
        headers.src_port[rows], headers.dst_port[rows] = zip(*found, strict=True)
        later = rows[its.fragment == LATER_FRAGMENT]
        headers.segment_at[later] = ends[later]


def _unread_links(frames: Frames, rows: Ints) -> dict[int, str]:
    link_types = frames.link_types[rows].tolist()
    problems = {each: link_problem(each) or "" for each in set(link_types)}
    return {row: problems[each] for row, each in zip(rows.tolist(), link_types, strict=True)}


def _records(headers: Headers, times: Array, macs: Ints) -> RecordBatch:
    return RecordBatch.of(
        src=headers.src,
        dst=headers.dst,
        src_port=headers.src_port,
        dst_port=headers.dst_port,
        protocol=headers.protocol,
        start=times,
        packets=1,
        size=headers.size,
        flags=headers.flags,
        mac=macs,
        sampling=1,
    )


def _add_quoted(records: RecordBatch, data: Buffer, segment_at: Ints, ends: Ints) -> None:
    """Notes the packet that each ICMP error is about, if it is readable and its receiver's."""
    if not len(rows := rows_where(is_icmp_error(records.protocol, records.src_port))):
        return
    quoted = read_headers(data, segment_at[rows] + _ICMP_HEADER, ends[rows])
    is_read = (quoted.faults == 0) & (quoted.fragment != LATER_FRAGMENT)
    is_own = is_read & (quoted.src == records.dst[rows])
    rows = rows[is_own]
    records.quoted_protocol[rows] = quoted.protocol[is_own]
    records.quoted_dst[rows] = quoted.dst[is_own]
    records.quoted_src_port[rows] = quoted.src_port[is_own]
    records.quoted_dst_port[rows] = quoted.dst_port[is_own]
