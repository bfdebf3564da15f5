"""Tells the copies of one packet in a capture of Linux's `any` interface, or of a mirror port."""

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, rows_where
from fogward_core.base.addresses import words
from fogward_core.formats.packets.frames import BYTE, Buffer, Frames, read_at
from fogward_core.formats.packets.headers import Packets
from fogward_core.formats.packets.links import COOKED, COOKED_V2

MAX_DELAY = 0.1  # seconds between copies; TCP waits at least twice as long to retransmit
MAX_REMEMBERED = 8192  # packets of earlier blocks
# A capture is doubled where this share of its different packets come twice at a place, or at
# several places. A sample now and then tells it, which spares other captures the search for copies.
MIN_DOUBLED_SHARE, MIN_DOUBLED = 0.25, 8
SAMPLE_PACKETS, PACKETS_BETWEEN_SAMPLES = 256, 4096

_TO_HOST, _TO_OTHER_HOST = 0, 3  # packet types; the others are broadcast, multicast and outgoing
_UNTYPED = 255
_SIGHTING = np.dtype([("packet", "u8"), ("place", "u8"), ("time", "f8"), ("type", "u1")])
_LINK_BYTES, _SEGMENT_BYTES = 24, 32  # compared; the segment's checksum stands for the rest of it
_ODD = np.uint64(0x9E3779B97F4A7C15)


class CopyDetector:
    """Finds the packets that a capture holds again for each interface or port that they crossed.

    A copy is an equal packet at another place: under another link header, or with a lower TTL.
    Equal packets at one place were all sent, as in a flood, and all count. But where a mirror
    port, or a bridge and its port, show each packet twice under one header, a pair counts as one.
    """

    def __init__(self) -> None:
        self._recent = np.empty(0, _SIGHTING)
        self._is_bridged = self._is_doubled = False
        self._is_paired = False  # copies come at one place too
        self._until_sample = 0

    def without_copies(self, frames: Frames, packets: Packets) -> Packets:
        link_types = frames.link_types[packets.rows]
        is_cooked = (link_types == COOKED) | (link_types == COOKED_V2)
        if self._until_sample <= 0:
            self._tell_doubled(_sightings(frames, packets[:SAMPLE_PACKETS]))
            self._until_sample = PACKETS_BETWEEN_SAMPLES
        self._until_sample -= len(packets)
        if not (self._is_doubled or is_cooked.any()):
            return packets
        seen = np.concatenate([self._recent, _sightings(frames, packets)])
        is_copy = self._copies(seen)[len(self._recent) :]
        latest = seen[-MAX_REMEMBERED:]
        self._recent = latest[abs(latest["time"] - latest["time"][-1:]) <= MAX_DELAY]
        return packets[~(is_copy & (is_cooked | self._is_doubled))]

    def _tell_doubled(self, seen: Array) -> None:
        order, series = _series(seen)
        if len(sizes := np.bincount(series)) >= MIN_DOUBLED:
            places = np.bincount(series, _count_at_place(series, seen["place"][order]) == 1)
            enough = max(MIN_DOUBLED, MIN_DOUBLED_SHARE * len(sizes))
            in_pairs = (places < sizes) & (sizes <= 2 * places)
            self._is_paired = bool(np.count_nonzero(in_pairs) >= enough)
            self._is_doubled = bool(np.count_nonzero(in_pairs | (places > 1)) >= enough)

    def _copies(self, seen: Array) -> Mask:
        order, series = _series(seen)
        sent, kind = _count_at_place(series, seen["place"][order]), seen["type"][order]
        is_paired = self._is_paired & (kind != _TO_OTHER_HOST)  # which only a bridge's port shows
        signs = order[_is_counted(series, sent) & (kind == _TO_HOST)]
        if self._is_bridged or len(signs):
            # A bridge and its port give these the same header.
            is_shared = (kind != _TO_HOST) & (kind != _TO_OTHER_HOST) & (kind != _UNTYPED)
            is_paired |= is_shared & (order >= (0 if self._is_bridged else signs.min()))
            self._is_bridged = True
        is_copy = np.empty(len(seen), bool)
        is_copy[order] = _is_counted(series, np.where(is_paired, (sent + 1) // 2, sent))
        return is_copy


def _series(seen: Array) -> tuple[Ints, Ints]:
    """The order that puts equal packets together, and in it a number for each unbroken series."""
    order = seen["packet"].argsort(kind="stable")
    packet, time = seen["packet"][order], seen["time"][order]
    series = np.zeros(len(seen), np.int64)
    np.cumsum((packet[1:] != packet[:-1]) | (abs(time[1:] - time[:-1]) > MAX_DELAY), out=series[1:])
    return order, series


def _count_at_place(series: Ints, place: Array) -> Ints:
    """How often each packet has been seen at its place so far, within its series."""
    key = series.astype(np.uint64) << 32 | place >> 32
    order, index = key.argsort(kind="stable"), np.arange(len(key))
    key, first, counts = key[order], index.copy(), np.empty_like(index)
    first[1:][key[1:] == key[:-1]] = 0
    counts[order] = index - np.maximum.accumulate(first) + 1
    return counts


def _is_counted(series: Ints, sent: Ints) -> Mask:
    """Whether as many were sent at some place before, within the series."""
    rising, is_counted = series << 32 | sent, np.zeros(len(sent), bool)
    is_counted[1:] = rising[1:] <= np.maximum.accumulate(rising)[:-1]
    return is_counted


def _sightings(frames: Frames, packets: Packets) -> Array:
    data, records, ip_at = packets.data, packets.records, packets.ip_at
    starts, seen = frames.offsets[packets.rows], np.empty(len(packets), _SIGHTING)
    # The first eight bytes of either IP header, but for IPv6's hop limit.
    ip, ttl = read_at(data, ip_at, np.dtype("<u8")), read_at(data, ip_at + 8, BYTE)
    ipv6 = rows_where(ip & 0xF0 == 0x60)
    ttl[ipv6], ip[ipv6] = ip[ipv6] >> 56, ip[ipv6] << 8
    ends = np.minimum(packets.ends, ip_at + records.size)  # without the padding of a short frame
    segment = _leading_words(data, packets.segment_at, ends, _SEGMENT_BYTES)
    seen["packet"] = _hash(ip, *words(records.src).T, *words(records.dst).T, *segment)
    seen["place"] = _hash(ttl, *_leading_words(data, starts, ip_at, _LINK_BYTES))
    seen["time"] = records.start
    is_typed = frames.link_types[packets.rows] == COOKED  # the later form names the interface
    seen["type"] = np.where(is_typed, read_at(data, starts + 1, BYTE), _UNTYPED)
    return seen


def _leading_words(data: Buffer, starts: Ints, ends: Ints, size: int) -> Array:
    """The first `size` bytes of each range, or zeros past its end, as rows of 64-bit words."""
    at = starts + np.arange(0, size, 8)[:, None]
    missing = np.minimum(np.maximum(at + 8 - ends, 0), 8)
    # A short word is read from further back, so that it lies within the data.
    found = read_at(data, np.maximum(np.minimum(at, ends - 8), 0), np.dtype("<u8"))
    shifted: Array = found >> (missing * 8).astype(np.uint64)
    return shifted


def _hash(*columns: Array) -> Array:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed ^ mixed >> 32 ^ column) * _ODD
    return mixed
