"""The one-way record, and how an ICMP reply is matched to its request."""

from typing import NamedTuple

from fogward_core.base.flows import ICMP, ICMPV6, UNKNOWN

End = tuple[bytes, int]  # an address and a port

_REQUEST_OF = {
    (ICMP, 0): 8,  # echo
    (ICMP, 14): 13,  # timestamp
    (ICMP, 16): 15,  # information
    (ICMP, 18): 17,  # address mask
    (ICMPV6, 129): 128,  # echo
    (ICMPV6, 136): 135,  # neighbour discovery
}
_REPLY_TO = {(protocol, request): reply for (protocol, reply), request in _REQUEST_OF.items()}
ICMP_ERRORS = {(ICMP, kind) for kind in (3, 4, 5, 11, 12)} | {(ICMPV6, n) for n in (1, 2, 3, 4)}
_UNREACHABLE, _EXPIRED = {(ICMP, 3), (ICMPV6, 1)}, {(ICMP, 11), (ICMPV6, 3)}
_NEEDS_FRAGMENTING = (ICMP, 3, 4)
# A neighbour advertisement is not here, because hosts also send it unasked.
ICMP_ANSWERS = ICMP_ERRORS | _REQUEST_OF.keys() - {(ICMPV6, 136)}


class OneWayRecord(NamedTuple):
    """What went one way between two hosts: an exported record, or a single packet."""

    src: bytes
    dst: bytes
    src_port: int  # for ICMP, the type
    dst_port: int  # for ICMP, the code
    protocol: int
    start: float
    end: float
    packets: int = UNKNOWN
    size: int = UNKNOWN  # IP bytes
    flags: int = UNKNOWN
    mac: int = UNKNOWN
    sampling: int = UNKNOWN
    totals: bool = False  # the counters run from `start`, and may repeat an earlier record's
    opener: bool = False  # the exporter says that `src` opened the flow
    running: bool = False  # the exporter says that more is to come
    quoted: "OneWayRecord | None" = None  # the packet that a captured ICMP error is about

    @property
    def says_unreachable(self) -> bool:
        kind = self.protocol, self.src_port
        return kind in _UNREACHABLE and (*kind, self.dst_port) != _NEEDS_FRAGMENTING

    @property
    def says_expired(self) -> bool:
        """Whether it says that a packet ran out of hops, which is what a traceroute asks for."""
        return (self.protocol, self.src_port) in _EXPIRED

    def ends(self) -> tuple[End, End]:
        """The sender and the receiver. An answer has the same two, swapped."""
        if self.protocol not in (ICMP, ICMPV6):
            return (self.src, self.src_port), (self.dst, self.dst_port)
        # ICMP has no ports, so the asker gets the request's type and the other side none.
        request = _REQUEST_OF.get((self.protocol, self.src_port))
        if request is None:
            return (self.src, self.src_port), (self.dst, UNKNOWN)
        return (self.src, UNKNOWN), (self.dst, request)

    def reversed(self) -> "OneWayRecord":
        """The same, addressed as an answer to it would be."""
        ports = self.dst_port, self.src_port
        if self.protocol in (ICMP, ICMPV6):
            kind = self.protocol, self.src_port
            ports = _REPLY_TO.get(kind, _REQUEST_OF.get(kind, self.src_port)), self.dst_port
        return self._replace(src=self.dst, dst=self.src, src_port=ports[0], dst_port=ports[1])
