"""Finds the replies that a source has reported as flows of their own, and turns them round."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Floats, Mask, constant
from fogward_core.base.addresses import GROUPS, is_ipv4, words
from fogward_core.base.flows import (
    ACK,
    FIN,
    ICMPV6,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    UNKNOWN,
    FlowBatch,
    Phase,
)
from fogward_core.base.hashing import hash_combine, hash_pair
from fogward_core.formats.pairing.icmp import (
    ADVERTISEMENT,
    ICMP_ERRORS,
    SOLICITATION,
    IcmpTypes,
    is_icmp,
)
from fogward_core.formats.ports import CLIENT_RANKS, SERVICE

# A source may report a question that keeps being repeated only once a minute.
MAX_ANSWER_DELAY = 90.0
MAX_SILENCE = 3600.0  # after which a server's datagram no longer goes on with an exchange
# What is sent in greater numbers than these may be a scan or a flood, and stays its sender's.
MAX_REPLY_PACKETS, MAX_REPLY_PACKETS_PER_SECOND = 100, 10
MAX_REPLIES_PER_MINUTE = 256  # to one host
MAX_UNASKED_REPLIES_PER_MINUTE = 20  # from one sender, where only the ports suggest a reply

_SLOTS, _MAX_CACHED = 2**16, 4096
_DHCP_SERVER, _DHCP_CLIENT = 67, 68
_ANY_PORT = np.array([2**16], np.uint64)
_TCP, _UDP, _SERVICE = (constant(each, np.uint8) for each in (TCP, UDP, SERVICE))
_NO_FLAGS, _SYN, _YES = constant(0, np.int16), constant(SYN, np.int16), constant(1, np.int8)
_NO_PACKETS, _ENDS_IN_255 = constant(0, np.int64), constant(255 << 56, np.uint64)
# Echo replies are left out, because their type is 0, which is also that of a log without types.
_ICMP_REPLIES = IcmpTypes(ICMP_ERRORS | {(ICMPV6, ADVERTISEMENT)})


class _Ends(NamedTuple):
    """What the matching needs to know of each row's two ends."""

    src: Array  # a hash of the address and the port
    dst: Array
    src_rank: Array
    dst_rank: Array
    to_group: Mask  # a multicast or broadcast

    @classmethod
    def of(cls, flows: FlowBatch) -> Self:
        size, both = len(flows), words(np.concatenate([flows.src, flows.dst]))
        ports = np.concatenate([flows.src_port, flows.dst_port])
        hashes = hash_combine(hash_combine(both[:, 0], ports), both[:, 1])
        ranks, to_group = CLIENT_RANKS.take(ports), GROUPS.contains(flows.dst)
        # A source knows no netmasks, so any x.x.x.255 is taken for a broadcast address.
        if np.count_nonzero(ends_in_255 := both[size:, 1] >= _ENDS_IN_255):
            to_group |= ends_in_255 & is_ipv4(flows.dst)
        return cls(hashes[:size], hashes[size:], ranks[:size], ranks[size:], to_group)


class ReplyMatcher:
    """Makes the side that asked the `src` of each reply, in the flows of one source.

    Every source takes the first packet that it sees for an opening. That is wrong for a unicast
    answer to a broadcast, an ICMP error, and a late packet of a flow that the source has closed or
    never saw open. A reply that was turned round has `src_packets` 0, unless the asker went on.
    It is nobody's attempt. No report is added, dropped or moved.
    """

    def __init__(self) -> None:
        self._recent = _RecentPairs()
        self._turned = FIFOCache[int, None](_MAX_CACHED)  # ids that will be reported again
        self._counts = FIFOCache[object, tuple[float, int]](_MAX_CACHED)  # a minute, its replies

    def orient(self, flows: FlowBatch) -> FlowBatch:
        ends = _Ends.of(flows)
        by_client, by_server = self._match_connections(flows, ends)
        asked = self._match_questions(flows, ends)
        sure, likely = _look_like_replies(flows, ends)
        if self._turned:
            rows = (flows.protocol == _UDP).nonzero()[0]
            sure[rows] |= np.array([each in self._turned for each in flows.id[rows].tolist()], bool)
        resumed = by_client | by_server
        if not np.count_nonzero(resumed | asked | sure | likely):
            return flows
        # A SYN-ACK or data is no probe, so it needs no question.
        flags = flows.tcp_flags
        asked |= likely & (flags > 0) & (flags & (SYN | PSH) != 0) & (flags & ACK != 0)
        may_turn = ~resumed & ~ends.to_group & ~_is_flood(flows) & (flows.src_packets != 0)
        turned = (sure & may_turn) | by_server
        if np.count_nonzero(doubtful := (asked | likely) & may_turn & ~turned):
            turned[doubtful] = self._within_limits(flows[doubtful], asked[doubtful])
        if np.count_nonzero(turned):
            flows = _turned_round(flows, turned)
        handshake, refused = np.where(resumed, 1, flows.handshake), flows.refused * ~resumed
        return replace(flows, handshake=handshake, refused=refused)

    def _match_connections(self, flows: FlowBatch, ends: _Ends) -> tuple[Mask, Mask]:
        """The rows that go on with an earlier TCP connection: from its client, and its server."""
        tcp: Mask = flows.protocol == _TCP
        if not np.count_nonzero(tcp):
            return tcp, tcp
        has_flags = tcp & (flows.tcp_flags > _NO_FLAGS)
        late = has_flags & (flows.tcp_flags & _SYN != _SYN)
        late |= tcp & (flows.src_packets == _NO_PACKETS)
        if len(opened := (has_flags & ~late & (flows.handshake == _YES)).nonzero()[0]):
            self._recent.add(ends.src[opened], ends.dst[opened], flows.start[opened])
        if not np.count_nonzero(late):
            return late, late
        by_client, by_server = np.zeros((2, len(flows)), bool)
        by_client[late] = self._recent.has(ends.src[late], ends.dst[late])
        by_server[late] = self._recent.has(ends.dst[late], ends.src[late])
        return by_client, by_server & ~by_client

    def _match_questions(self, flows: FlowBatch, ends: _Ends) -> Mask:
        """The UDP rows that go to a socket which has asked a group, or asked the sender's port.

        The sender's address is not compared, as a server with several may answer from another.
        """
        udp: Mask = flows.protocol == _UDP
        if not np.count_nonzero(udp):
            return udp
        may_ask = udp & (ends.to_group | (ends.src_rank > ends.dst_rank))
        if len(asks := (may_ask & (flows.src_packets != _NO_PACKETS)).nonzero()[0]):
            asked_port = np.where(ends.to_group, _ANY_PORT, flows.dst_port)[asks]
            self._recent.add(ends.src[asks], asked_port, (flows.start + flows.duration)[asks])
        # A client that calls a service is asking, even if that service has asked a group itself.
        found: Mask = udp & ((ends.dst_rank != _SERVICE) | (ends.src_rank == _SERVICE))
        if len(rows := found.nonzero()[0]):
            socket, port, start = ends.dst[rows], flows.src_port[rows], flows.start[rows]
            late = self._recent.has(socket, port, start - MAX_SILENCE)
            asked = self._recent.has(socket, _ANY_PORT, start - MAX_ANSWER_DELAY)
            # DHCP's client has no address yet when it asks.
            leased = (port == _DHCP_SERVER) & (flows.dst_port[rows] == _DHCP_CLIENT)
            found[rows] = late | asked | (leased & (flows.handshake[rows] != 1))
        return found

    def _within_limits(self, flows: FlowBatch, asked: Mask) -> list[bool]:
        """Which of these may count as replies. A sender that forges addresses gains nothing."""
        accepted = []
        columns = (
            flows.id,
            flows.phase,
            flows.start // 60,
            flows.src,
            flows.src_mac,
            flows.dst,
            asked,
        )
        for id_, phase, minute, src, mac, dst, was_asked in zip(
            *(each.tolist() for each in columns), strict=True
        ):
            sender = was_asked, src if mac == UNKNOWN else mac
            limit = MAX_REPLIES_PER_MINUTE if was_asked else MAX_UNASKED_REPLIES_PER_MINUTE
            is_reply = id_ in self._turned or (
                self._count(sender, minute) <= limit
                and self._count(dst, minute) <= MAX_REPLIES_PER_MINUTE
            )
            if is_reply and phase != Phase.END:
                self._turned[id_] = None
            accepted.append(is_reply)
        return accepted

    def _count(self, key: object, minute: float) -> int:
        counted, count = self._counts.get(key, (minute, 0))
        # A source reports flows a little out of order, which must not restart the count.
        if not counted - 2 <= minute <= counted:
            counted, count = minute, 0
        self._counts[key] = counted, count + 1
        return count + 1


class _RecentPairs:
    """When each pair of keys was last active. A newer pair takes the slot of any that it meets."""

    def __init__(self) -> None:
        self._hashes, self._times = np.zeros(_SLOTS, np.uint64), np.zeros(_SLOTS)

    def add(self, first: Array, second: Array, times: Floats) -> None:
        hashes = hash_pair(first, second)
        slots = hashes.astype(np.uint16)
        self._hashes[slots], self._times[slots] = hashes, times

    def has(self, first: Array, second: Array, since: Floats | float = 0.0) -> Mask:
        hashes = hash_pair(first, second)
        slots = hashes.astype(np.uint16)
        found: Mask = (self._hashes.take(slots) == hashes) & (self._times.take(slots) >= since)
        return found


def _is_flood(flows: FlowBatch) -> Mask:
    """The rows that are too many packets for a reply, and no exchange."""
    is_many = flows.src_packets > MAX_REPLY_PACKETS + MAX_REPLY_PACKETS_PER_SECOND * flows.duration
    one_way = (flows.handshake != 1) & ((flows.protocol != TCP) | (flows.dst_packets == 0))
    flood: Mask = is_many & one_way
    return flood


def _look_like_replies(flows: FlowBatch, ends: _Ends) -> tuple[Mask, Mask]:
    """The rows that are replies by their own look: surely, and only likely."""
    src_rank, dst_rank = ends.src_rank, ends.dst_rank
    by_icmp = _ICMP_REPLIES.contains(flows.protocol, flows.src_port)
    # Nearly every flow goes from a client's port to a server's, and then its flags say nothing.
    if not np.count_nonzero(may_answer := src_rank <= dst_rank):
        return by_icmp, may_answer
    tcp, flags = flows.protocol == TCP, flows.tcp_flags
    midway = tcp & (flags > 0) & (flags & SYN == 0) & (flags & (ACK | FIN | RST) != 0)
    answered = (flows.dst_packets > 0) | (flows.dst_bytes > 0) | (flows.handshake == 1)
    # A scanner picks its own port, so the other side must have taken part and not just reset.
    sure = midway & answered & (flows.refused != 1) & (src_rank < dst_rank)
    sure |= midway & ~answered & (flags | ACK == RST | ACK) & may_answer
    likely = midway | (tcp & (flags == SYN | ACK)) | (flows.protocol == UDP)
    return sure | by_icmp, likely & ~answered & (src_rank == SERVICE) & (dst_rank != SERVICE)


def _turned_round(flows: FlowBatch, turned: Mask) -> FlowBatch:
    columns: dict[str, Array] = {}
    icmp = is_icmp(flows.protocol)
    for part in ("", "_port", "_packets", "_bytes"):
        rows = turned & ~icmp if part == "_port" else turned
        src, dst = getattr(flows, f"src{part}"), getattr(flows, f"dst{part}")
        columns[f"src{part}"], columns[f"dst{part}"] = (
            np.where(rows, dst, src),
            np.where(rows, src, dst),
        )
    advertised = turned & icmp & (flows.src_port == ADVERTISEMENT)
    columns["src_port"][advertised], columns["dst_port"][advertised] = SOLICITATION, 0
    # Anybody can send what looks like a reply, so that alone proves no handshake.
    alone = turned & (flows.handshake != 1) & (flows.dst_packets <= 0) & (flows.dst_bytes <= 0)
    columns["src_packets"][alone] = columns["src_bytes"][alone] = 0
    columns["dst_packets"][alone] = np.maximum(columns["dst_packets"][alone], 1)
    for name, rows in (
        ("handshake", alone),
        ("refused", alone),
        ("tcp_flags", turned),
        ("src_mac", turned),
    ):
        columns[name] = np.where(rows, UNKNOWN, getattr(flows, name))
    return replace(flows, **columns)
