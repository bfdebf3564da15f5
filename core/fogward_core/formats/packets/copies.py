"""Tells the copies of one packet in a capture of Linux's `any` interface."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field

MAX_DELAY = 0.1  # seconds between copies; TCP waits at least twice as long to retransmit
MAX_PACKETS, MAX_PLACES = 4096, 16
_COMPARED_BYTES = 256

_TO_HOST, _TO_OTHER_HOST = 0, 3  # packet types; the others are broadcast, multicast and outgoing


@dataclass(slots=True)
class _Sightings:
    """How often equal packets were seen at each place, and how many of them were counted."""

    time: float
    places: Counter[bytes] = field(default_factory=Counter)
    counted: int = 0


class CopyDetector:
    """Finds the packets that a cooked capture holds again for each interface that they crossed.

    A copy is an equal packet at another place: under another link header, or with a lower TTL.
    Equal packets at one place were all sent, as in a flood, and all count.
    """

    def __init__(self) -> None:
        self._recent: OrderedDict[bytes, _Sightings] = OrderedDict()
        self._is_bridged = False

    def is_copy(self, time: float, header: bytes, packet: bytes, packet_type: int | None) -> bool:
        """`packet_type` is given if the link header does not name the interface."""
        if packet[0] >> 4 == 6:
            key, ttl = packet[:7] + packet[8:], packet[7:8]
        else:  # the header's checksum changes with the TTL
            key, ttl = packet[:8] + packet[9:10] + packet[12:], packet[8:9]
        key = key[:_COMPARED_BYTES]
        seen = self._recent.pop(key, None)
        if seen is None or abs(time - seen.time) > MAX_DELAY or len(seen.places) > MAX_PLACES:
            seen = _Sightings(time)
        self._recent[key], seen.time = seen, time
        if len(self._recent) > MAX_PACKETS:
            self._recent.popitem(last=False)
        seen.places[header + ttl] += 1
        sent = seen.places[header + ttl]
        if packet_type == _TO_HOST:
            self._is_bridged |= sent <= seen.counted
        elif self._is_bridged and packet_type not in (None, _TO_OTHER_HOST):
            # A bridge and its port give these the same header, so they come in pairs.
            sent = (sent + 1) // 2
        is_copy, seen.counted = sent <= seen.counted, max(sent, seen.counted)
        return is_copy
