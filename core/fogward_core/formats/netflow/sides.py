"""The two sides of a conversation, and what they show about who opened it and how that went."""

from math import inf

from fogward_core.base.flows import ACK, ICMP, ICMPV6, RST, SYN, TCP, UDP, UNKNOWN
from fogward_core.formats.netflow.records import ICMP_ANSWERS, ICMP_ERRORS, End, OneWayRecord
from fogward_core.formats.ports import SERVICE, client_rank

_SAME_START = 2.0  # seconds; many exporters stamp whole seconds


class Side:
    """Everything that one end has sent."""

    __slots__ = (
        "_totals", "address", "error", "first", "flags", "mac", "opener", "packets", "size",
    )  # fmt: skip

    def __init__(self, end: End) -> None:
        self.address = end[0]
        self.first: OneWayRecord | None = None
        self.packets = self.size = self.flags = self.mac = UNKNOWN
        self.opener = False
        self.error: OneWayRecord | None = None  # why a packet did not reach this end
        self._totals: OneWayRecord | None = None

    def add(self, record: OneWayRecord) -> None:
        if self.first is None or record.start < self.first.start:
            self.first = record
        packets, size = record.packets, record.size
        if record.totals:
            earlier, self._totals = self._totals, record
            repeats = earlier and abs(record.start - earlier.start) < _SAME_START
            if earlier and repeats and size >= earlier.size:
                packets, size = packets - max(earlier.packets, 0), size - max(earlier.size, 0)
        if packets >= 0:
            self.packets = max(self.packets, 0) + packets
        if size >= 0:
            self.size = max(self.size, 0) + size
        if record.flags != UNKNOWN:
            self.flags = max(self.flags, 0) | record.flags
        if self.mac == UNKNOWN:
            self.mac = record.mac
        self.opener |= record.opener or (record.flags > 0 and record.flags & (SYN | ACK) == SYN)

    def add_error(self, error: OneWayRecord) -> None:
        self.packets, self.size = max(self.packets, 0) + 1, max(self.size, 0) + error.size
        if error.says_unreachable or (error.says_expired and not self.error):
            self.error = error

    def sent(self, flags: int) -> bool:
        return self.flags != UNKNOWN and self.flags & flags == flags

    @property
    def only_reset(self) -> bool:
        return self.flags in (RST, RST | ACK)

    @property
    def answers(self) -> bool:
        """Whether, taken alone, this looks like the reply to something."""
        first = self.first
        if first is None or self.opener:
            return False
        if first.protocol in (ICMP, ICMPV6):
            return (first.protocol, first.src_port) in ICMP_ANSWERS
        from_service = _is_service(first.src_port) and not _is_service(first.dst_port)
        if first.protocol == TCP:
            # One bare ACK at a time may be a scan. ReplyMatcher tells by their number.
            may_probe = self.flags == ACK and first.packets == first.sampling == 1
            may_ack = self.flags == UNKNOWN or (self.sent(ACK) and not may_probe)
            return self.only_reset or self.flags == SYN | ACK or (from_service and may_ack)
        # Unsampled, the request would be there too, so UDP from port 53 is a scan or a flood.
        return first.protocol == UDP and from_service and first.sampling > 1


def in_order(one: Side, other: Side, may_be_older: bool) -> tuple[Side, Side]:
    """The initiator, then the responder. `one` was heard first."""
    if one.first is None or other.first is None:
        return (other, one) if one.answers else (one, other)
    # Who spoke first means nothing if the opening was missed, or may not have been sampled.
    midway = any(side.flags != UNKNOWN and not side.sent(SYN) for side in (one, other))
    midway |= may_be_older and one.first.protocol == UDP and _is_service(one.first.src_port)
    timed = not midway and one.first.sampling <= 1
    claims = _claim(one, one.first, timed), _claim(other, other.first, timed)
    return (other, one) if claims[1] > claims[0] else (one, other)


def _claim(side: Side, first: OneWayRecord, timed: bool) -> tuple[float, ...]:
    """Signs that a side is the initiator, the surest first."""
    asks = first.protocol in (ICMP, ICMPV6) and first.ends()[0][1] != UNKNOWN
    return (
        side.opener or asks,
        not side.only_reset,
        -first.start if timed else -inf,
        client_rank(first.src_port),
        first.flags != SYN | ACK,
        -first.start,
        side.packets if first.protocol != TCP else 0,  # a flood outnumbers its answers
        first.src_port,
    )


def outcome(protocol: int, src: Side, dst: Side, silence_is_real: bool) -> tuple[int, int]:
    """The `handshake` and `refused` columns."""
    if dst.first is None and dst.error:
        return (0, 1) if dst.error.says_unreachable else (UNKNOWN, 0)
    if src.first is None and silence_is_real:
        return UNKNOWN, UNKNOWN  # an attempt would have been seen, so this answers something old
    if protocol == TCP:
        return _tcp_outcome(src, dst, silence_is_real)
    if dst.first is None:
        # An exporter makes a port-unreachable a flow of its own, so silence may hide a refusal.
        return 0 if silence_is_real else UNKNOWN, UNKNOWN
    return (0, 1) if (protocol, dst.first.src_port) in ICMP_ERRORS else (1, 0)


def _tcp_outcome(src: Side, dst: Side, silence_is_real: bool) -> tuple[int, int]:
    if dst.only_reset:
        if src.sent(ACK) and src.flags != ACK:
            return UNKNOWN, UNKNOWN  # no ACK scan, but an older connection that the reset ends
        return UNKNOWN if src.sent(ACK) else 0, 1
    if src.sent(ACK) and dst.sent(ACK):
        return 1, 0
    if src.sent(SYN) and not src.sent(ACK) and silence_is_real:
        return 0, 0
    return UNKNOWN, UNKNOWN


def _is_service(port: int) -> bool:
    return client_rank(port) == SERVICE
