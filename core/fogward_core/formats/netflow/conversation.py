"""One flow, put together from the records of both directions and of every slice."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from fogward_core.base.addresses import packed_column
from fogward_core.base.flows import ACK, FIN, ICMP, ICMPV6, RST, SYN, TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.formats.netflow.records import End, OneWayRecord
from fogward_core.formats.netflow.sides import Side, in_order, outcome

ConversationKey = tuple[str, int, End, End]  # the exporter, the protocol, and the ends in order

IDLE_TIMEOUT = 60.0
# For a connection that is established and not closed. TCP's keep-alives come every two hours.
TCP_IDLE_TIMEOUT = 2.25 * 3600
_REOPENING_PAUSE = 1.0
_MAX_COUNT = 2**53


class FlowReport(NamedTuple):
    """One row of a FlowBatch."""

    id: int
    phase: int
    observed: float
    start: float
    duration: float
    src: bytes
    dst: bytes
    src_port: int
    dst_port: int
    protocol: int
    src_packets: int
    src_bytes: int
    dst_packets: int
    dst_bytes: int
    handshake: int
    refused: int
    tcp_flags: int
    src_mac: int
    sampling: int


def batch_of(reports: Sequence[FlowReport]) -> FlowBatch:
    if not reports:
        return FlowBatch.concat([])
    columns = dict(zip(FlowReport._fields, zip(*reports, strict=True), strict=True))
    addresses = {name: packed_column(columns[name]) for name in ("src", "dst")}
    return FlowBatch.of(**columns | addresses)


class Conversation:
    """The records seen so far between two ends, from which a two-way flow is reported."""

    __slots__ = (
        "_id", "_latest", "_may_be_older", "_opening_end", "_order", "_sides",
        "end", "key", "observed", "start",
    )  # fmt: skip

    def __init__(self, key: ConversationKey, record: OneWayRecord, may_be_older: bool) -> None:
        """`may_be_older` says that the recording had only just begun."""
        self.key, self._may_be_older = key, may_be_older
        self.start, self.end, self.observed = record.start, record.end, 0.0
        self._opening_end, other_end = record.ends()
        self._sides = Side(self._opening_end), Side(other_end)
        self._order: tuple[Side, Side] | None = None
        self._latest = record
        self._id: int | None = None

    @property
    def paired(self) -> bool:
        return self._sides[1].first is not None

    @property
    def only_an_answer(self) -> bool:
        return not self.paired and self._sides[0].answers

    def continues_with(self, record: OneWayRecord) -> bool:
        """False if the record starts a new flow between the same ends."""
        pause = max(record.start - self.end, self.start - record.end)
        if pause <= _REOPENING_PAUSE:
            return True
        established, closed = self._established(), self._closed()
        if record.flags > 0 and record.flags & SYN and (established or closed):
            # A server repeats its SYN-ACK if the client's ACK is lost.
            client = self._sides[record.ends()[1] != self._opening_end]
            if not (record.flags == SYN | ACK and client.opener and pause <= IDLE_TIMEOUT):
                return False
        return pause <= (TCP_IDLE_TIMEOUT if established and not closed else IDLE_TIMEOUT)

    def add(self, record: OneWayRecord, sender: End, observed: float) -> None:
        self._sides[sender != self._opening_end].add(record)
        self.start, self.end = min(self.start, record.start), max(self.end, record.end)
        self._latest, self.observed = record, observed

    def add_error(self, error: OneWayRecord, about: End, observed: float) -> None:
        """Counts an ICMP error about a packet from one end as an answer of the other."""
        self._sides[about == self._opening_end].add_error(error)
        self.end, self.observed = max(self.end, error.end), observed

    def report(self) -> FlowReport:
        """The flow so far. Its phase is END unless something shows that it still runs."""
        src, dst = self._order or in_order(*self._sides, self._may_be_older)
        if self.paired:
            self._order = src, dst
        if self._id is None:
            digest = blake2b(repr((self.key, round(self.start, 3))).encode(), digest_size=8)
            self._id = int.from_bytes(digest.digest())
        latest = self._latest
        # An exporter that counts nothing, such as a NAT's event log, sends no replies either.
        complete = latest.sampling <= 1 and latest.packets != UNKNOWN
        # After its SYN, a side sends ACK only if it was answered, exported or not.
        silence = 0 if complete and not src.sent(SYN | ACK) else UNKNOWN
        running = latest.running or (self._established() and not self._closed())
        return FlowReport(
            self._id,
            Phase.UPDATE if running else Phase.END,
            self.observed,
            self.start,
            self.end - self.start,
            src.address,
            dst.address,
            *self._ports(src, dst),
            latest.protocol,
            *_counters(src, silence),
            *_counters(dst, silence),
            *outcome(latest.protocol, src, dst, complete),
            src.flags,
            src.mac,
            latest.sampling,
        )

    def _ports(self, src: Side, dst: Side) -> tuple[int, int]:
        if src.first:
            return src.first.src_port, src.first.dst_port
        answer = dst.first or self._latest
        if answer.protocol in (ICMP, ICMPV6):
            return max(port for _, port in answer.ends()), answer.dst_port
        return answer.dst_port, answer.src_port

    def _established(self) -> bool:
        return self.key[1] == TCP and all(side.sent(ACK) for side in self._sides)

    def _closed(self) -> bool:
        one, other = self._sides
        return one.sent(RST) or other.sent(RST) or (one.sent(FIN) and other.sent(FIN))


def _counters(side: Side, silence: int) -> tuple[int, int]:
    if side.first is None and side.packets == UNKNOWN:
        return silence, silence
    return min(side.packets, _MAX_COUNT), min(side.size, _MAX_COUNT)
