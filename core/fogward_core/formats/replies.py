"""Finds the replies that a source has reported as flows of their own, and turns them round."""

from dataclasses import replace

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.addresses import GROUP_RANGES, Networks, is_ipv4, words
from fogward_core.base.flows import (
    ACK,
    FIN,
    ICMP,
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
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.formats.netflow.records import ICMP_ERRORS
from fogward_core.formats.ports import CLIENT_RANKS, SERVICE

# A source may report a question that keeps being repeated only once a minute.
MAX_ANSWER_DELAY = 90.0
MAX_SILENCE = 3600.0  # after which a server's datagram no longer goes on with an exchange
# What is sent in greater numbers than these may be a scan or a flood, and stays its sender's.
MAX_REPLY_PACKETS, MAX_REPLY_PACKETS_PER_SECOND = 100, 10
MAX_REPLIES_PER_MINUTE = 256  # to one host
MAX_UNASKED_REPLIES_PER_MINUTE = 20  # from one sender, where only the ports suggest a reply

_SLOTS, _MAX_CACHED = 2**16, 4096
_GROUPS = Networks(GROUP_RANGES)
_DHCP_SERVER, _DHCP_CLIENT = 67, 68
_SOLICITATION, _ADVERTISEMENT = 135, 136  # of IPv6 neighbours
# Echo replies are left out, because their type is 0, which is also that of a log without types.
_ICMP_REPLIES = [p << 16 | kind for p, kind in (*ICMP_ERRORS, (ICMPV6, _ADVERTISEMENT))]


class ReplyMatcher:
    """Makes the side that asked the `src` of each reply, in the flows of one source.

    Every source takes the first packet that it sees for an opening. That is wrong for a unicast
    answer to a broadcast, an ICMP error, and a late packet of a flow that the source has closed or
    never saw open. A reply that was turned round has `src_packets` 0, unless the asker went on.
    It is nobody's attempt. No report is added, dropped or moved.
    """

    def __init__(self) -> None:
        self._recent = _RecentFlows()
        self._turned = FIFOCache[int, None](_MAX_CACHED)  # ids that will be reported again
        self._counts = FIFOCache[object, tuple[float, int]](_MAX_CACHED)  # a minute, its replies

    def orient(self, flows: FlowBatch) -> FlowBatch:
        to_group = _is_group(flows.dst)
        resumed, resumed_by_server = self._match_connections(flows)
        asked = self._match_questions(flows, to_group)
        sure, likely = _look_like_replies(flows)
        # DHCP's client has no address yet when it asks.
        ports = (flows.src_port == _DHCP_SERVER) & (flows.dst_port == _DHCP_CLIENT)
        asked |= (flows.protocol == UDP) & ports & (flows.handshake != 1)
        # A SYN-ACK or data is no probe.
        flags = flows.tcp_flags
        asked |= likely & (flags > 0) & (flags & (SYN | PSH) != 0) & (flags & ACK != 0)
        if self._turned:
            rows = np.flatnonzero(flows.protocol == UDP)
            sure[rows] |= np.array([each in self._turned for each in flows.id[rows].tolist()], bool)
        max_packets = MAX_REPLY_PACKETS + MAX_REPLY_PACKETS_PER_SECOND * flows.duration
        is_flood = (flows.src_packets > max_packets) & (flows.handshake != 1)
        is_flood &= (flows.protocol != TCP) | (flows.dst_packets == 0)
        may_turn = ~resumed & ~to_group & ~is_flood & (flows.src_packets != 0)
        turned = (sure & may_turn) | resumed_by_server
        if (doubtful := (asked | likely) & may_turn & ~turned).any():
            turned[doubtful] = self._within_limits(flows[doubtful], asked[doubtful])
        if turned.any():
            flows = _turned_round(flows, turned)
        if (resumed := resumed | resumed_by_server).any():
            handshake, refused = flows.handshake.copy(), flows.refused.copy()
            handshake[resumed], refused[resumed] = 1, 0
            flows = replace(flows, handshake=handshake, refused=refused)
        return flows

    def _match_connections(self, flows: FlowBatch) -> tuple[Mask, Mask]:
        """The rows that go on with an earlier TCP connection: from its client, and its server."""
        tcp, flags = flows.protocol == TCP, flows.tcp_flags
        late = tcp & (((flags > 0) & (flags & SYN == 0)) | (flows.src_packets == 0))
        opened = tcp & (flags > 0) & ~late & (flows.handshake == 1)
        if not (late | opened).any():
            return late, late
        keys = five_tuple_hashes(
            flows.src, flows.dst, flows.src_port, flows.dst_port, flows.protocol
        )
        self._recent.add(keys[opened], flows.start[opened])
        if not late.any():
            return late, late
        back = five_tuple_hashes(
            flows.dst, flows.src, flows.dst_port, flows.src_port, flows.protocol
        )
        by_client = late & self._recent.has(keys)
        return by_client, late & ~by_client & self._recent.has(back)

    def _match_questions(self, flows: FlowBatch, to_group: Mask) -> Mask:
        """The UDP rows that go to a socket which has asked a group, or asked the sender's port.

        The sender's address is not compared, as a server with several may answer from another.
        """
        udp: Mask = flows.protocol == UDP
        if not udp.any():
            return udp
        src_rank, dst_rank = CLIENT_RANKS[flows.src_port], CLIENT_RANKS[flows.dst_port]
        asks = udp & (to_group | (src_rank > dst_rank)) & (flows.src_packets != 0)
        any_port = np.zeros_like(flows.dst_port)
        asked_port = np.where(to_group, any_port, flows.dst_port)
        keys = five_tuple_hashes(flows.src, flows.src, flows.src_port, asked_port, flows.protocol)
        self._recent.add(keys[asks], (flows.start + flows.duration)[asks])

        def has_asked(port: Array, within: float) -> Mask:
            keys = five_tuple_hashes(flows.dst, flows.dst, flows.dst_port, port, flows.protocol)
            return self._recent.has(keys, flows.start - within)

        # A client that calls a service is asking, even if that service has asked a group itself.
        found: Mask = udp & ((dst_rank != SERVICE) | (src_rank == SERVICE))
        if found.any():
            late = (src_rank < dst_rank) & has_asked(flows.src_port, MAX_SILENCE)
            found &= late | has_asked(any_port, MAX_ANSWER_DELAY)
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


class _RecentFlows:
    """When each hash was last active. A newer one takes the slot of any other that it meets."""

    def __init__(self) -> None:
        self._keys, self._times = np.zeros(_SLOTS, np.uint64), np.zeros(_SLOTS)

    def add(self, keys: Array, times: Floats) -> None:
        slots = keys % _SLOTS
        self._keys[slots], self._times[slots] = keys, times

    def has(self, keys: Array, since: Floats | float = 0.0) -> Mask:
        slots = keys % _SLOTS
        found: Mask = (self._keys[slots] == keys) & (self._times[slots] >= since)
        return found


def _is_group(addresses: Array) -> Mask:
    """Multicast and broadcast. A source knows no netmasks, so any x.x.x.255 is taken for one."""
    ends_in_255 = is_ipv4(addresses) & (words(addresses)[:, 1] >> 56 == 255)
    group: Mask = _GROUPS.contains(addresses) | ends_in_255
    return group


def _look_like_replies(flows: FlowBatch) -> tuple[Mask, Mask]:
    """The rows that are replies by their own look: surely, and only likely."""
    src_rank, dst_rank = CLIENT_RANKS[flows.src_port], CLIENT_RANKS[flows.dst_port]
    tcp, flags = flows.protocol == TCP, flows.tcp_flags
    midway = tcp & (flags > 0) & (flags & SYN == 0) & (flags & (ACK | FIN | RST) != 0)
    answered = (flows.dst_packets > 0) | (flows.dst_bytes > 0) | (flows.handshake == 1)
    # A scanner picks its own port, so the other side must have taken part and not just reset.
    sure = midway & answered & (flows.refused != 1) & (src_rank < dst_rank)
    sure |= midway & ~answered & (flags | ACK == RST | ACK) & (src_rank <= dst_rank)
    if (icmp := (flows.protocol == ICMP) | (flows.protocol == ICMPV6)).any():
        kinds = flows.protocol.astype(np.int64) << 16 | flows.src_port
        sure |= icmp & np.isin(kinds, _ICMP_REPLIES)
    likely = midway | (tcp & (flags == SYN | ACK)) | (flows.protocol == UDP)
    return sure, likely & ~answered & (src_rank == SERVICE) & (dst_rank != SERVICE)


def _turned_round(flows: FlowBatch, turned: Mask) -> FlowBatch:
    columns: dict[str, Array] = {}
    icmp = (flows.protocol == ICMP) | (flows.protocol == ICMPV6)
    for part in ("", "_port", "_packets", "_bytes"):
        rows = turned & ~icmp if part == "_port" else turned
        src, dst = getattr(flows, f"src{part}"), getattr(flows, f"dst{part}")
        columns[f"src{part}"], columns[f"dst{part}"] = (
            np.where(rows, dst, src),
            np.where(rows, src, dst),
        )
    advertised = turned & icmp & (flows.src_port == _ADVERTISEMENT)
    columns["src_port"][advertised], columns["dst_port"][advertised] = _SOLICITATION, 0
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
