"""Turns conversations into flows: who opened each, and how that went."""

import numpy as np

from fogward_core.arrays import Array, Mask, constant, rows_where
from fogward_core.base.addresses import PRIVATE_RANGES, Networks
from fogward_core.base.flows import ACK, RST, SYN, TCP, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.formats.pairing import icmp
from fogward_core.formats.pairing.conversations import (
    EARLY,
    PARTIAL,
    SAMPLING_SHIFT,
    SIDE,
    SINGLE,
    UNCOUNTED,
    Conversations,
)
from fogward_core.formats.pairing.marks import (
    EXPIRED,
    FLAGS,
    HAS_FLAGS,
    HAS_PACKETS,
    HAS_SIZE,
    HEARD,
    LEADS,
    MORE_FLAGS,
    OPENS,
    UNREACHABLE,
    is_closed,
    is_established,
)
from fogward_core.formats.pairing.records import ONE_WAY, RUNNING
from fogward_core.formats.ports import CLIENT_RANKS, SERVICE

# Of this many sampled datagrams, some would be requests or acknowledgements if there were any.
MAX_SAMPLED_ANSWERS = 64

_UPDATE, _END = constant(Phase.UPDATE, np.uint8), constant(Phase.END, np.uint8)
_PRIVATE = Networks(PRIVATE_RANGES)


def flows_of(states: Conversations) -> FlowBatch:
    """The flows so far. A phase is END unless something shows that the flow still runs."""
    initiator = initiators(states)
    # Where each side of the flow is in a flattened column of two rows.
    cells = np.array([initiator, ~initiator]) * len(states) + np.arange(len(states))
    marks = states.marks.take(cells)
    src, dst = marks
    sampling = (states.latest >> SAMPLING_SHIFT) - 1
    # An exporter that counts nothing, such as a NAT's event log, sends no replies either.
    complete = (sampling <= 1) & (states.latest & (UNCOUNTED | ONE_WAY) == 0)
    # After its SYN, a side sends ACK only if it was answered, exported or not.
    silent = (marks & HEARD == 0) & complete & (src & (SYN | ACK) != SYN | ACK)
    packets = np.where(silent | (marks & HAS_PACKETS != 0), states.packets.take(cells), UNKNOWN)
    size = np.where(silent | (marks & HAS_SIZE != 0), states.size.take(cells), UNKNOWN)
    # Without all of its flags, a connection may have closed unseen.
    running = is_established(src, dst) & ~is_closed(src, dst) & ((src | dst) & MORE_FLAGS == 0)
    running |= states.latest & RUNNING != 0
    start = states.start.min(0)
    return FlowBatch(
        states.id,
        np.where(running, _UPDATE, _END),
        states.observed,
        start,
        states.end - start,
        *_ends(states, initiator != states.opening & SIDE),
        states.protocol,
        src_packets=packets[0],
        src_bytes=size[0],
        dst_packets=packets[1],
        dst_bytes=size[1],
        **_outcomes(states, src, dst, complete),
        tcp_flags=np.where(src & HAS_FLAGS, (src & FLAGS).astype(np.int16), UNKNOWN),
        src_mac=states.mac.take(cells[0]),
        sampling=sampling.astype(np.int32),
    )


def _ends(states: Conversations, turned: Mask) -> tuple[Array, Array, Array, Array]:
    src, dst, src_port, dst_port = states.src, states.dst, states.src_port, states.dst_port
    if len(rows := rows_where(turned)):
        src, dst, src_port, dst_port = src.copy(), dst.copy(), src_port.copy(), dst_port.copy()
        src[rows], dst[rows] = dst[rows], src[rows]
        ports = icmp.reversed_ports(states.protocol[rows], src_port[rows], dst_port[rows])
        src_port[rows], dst_port[rows] = ports
    return src, dst, src_port, dst_port


def initiators(states: Conversations) -> Mask:
    """The side that opened each conversation."""
    one, other = states.marks
    differ = one ^ other
    sides: Mask = np.where(differ & LEADS, other & LEADS, other & OPENS) != 0
    if len(rows := rows_where(differ & (LEADS | OPENS) == 0)):
        unclear = states[rows]
        turned = np.where(unclear.paired, _second_opened(unclear), is_only_an_answer(unclear))
        sides[rows] = turned != unclear.opening & SIDE
    return sides


def is_only_an_answer(states: Conversations) -> Mask:
    """Whether only one side was heard, and looks like the reply to something."""
    marks, protocol = states.marks[0] | states.marks[1], states.protocol
    alone: Mask = (marks & OPENS == 0) & ~states.paired
    if not np.count_nonzero(alone):
        return alone
    flags = marks & FLAGS
    from_service = CLIENT_RANKS.take(states.src_port) == SERVICE
    from_service &= CLIENT_RANKS.take(states.dst_port) != SERVICE
    # One bare ACK at a time may be a scan. ReplyMatcher tells by their number.
    may_probe = (flags == ACK) & (states.opening & SINGLE != 0)
    may_ack = (marks & HAS_FLAGS == 0) | ((flags & ACK != 0) & ~may_probe)
    by_tcp = _is_only_reset(marks) | (flags == SYN | ACK) | (from_service & may_ack)
    # Where the request would be there too, UDP from port 53 is a scan or a flood.
    by_udp = from_service & (states.opening & PARTIAL != 0)
    by_udp &= (states.packets.max(0) <= MAX_SAMPLED_ANSWERS) | (states.latest & ONE_WAY != 0)
    answers: Mask = (by_tcp & (protocol == TCP)) | (by_udp & (protocol == UDP))
    answers |= icmp.ANSWERS.contains(protocol, states.src_port)
    return answers & alone


def _second_opened(states: Conversations) -> Mask:
    """Whether the side that was heard second has the better claim to be the initiator."""
    marks, start, packets = (
        np.where(states.opening & SIDE, each[::-1], each)
        for each in (states.marks, states.start, states.packets)
    )
    ports = np.array([states.src_port, states.dst_port])
    ranks = CLIENT_RANKS.take(ports)
    # Who spoke first means nothing if the opening was missed, or may not have been sampled.
    midway = (marks & (HAS_FLAGS | SYN) == HAS_FLAGS).any(0) | (states.opening & PARTIAL != 0)
    midway |= (states.opening & EARLY != 0) & (states.protocol == UDP) & (ranks[0] == SERVICE)
    signs = (  # the surest first
        ~_is_only_reset(marks),
        np.where(midway, 0, -start),
        ranks,
        marks & FLAGS != SYN | ACK,
        -start,
        packets * (states.protocol != TCP),  # a flood outnumbers its answers
        ports,
        (_PRIVATE.contains(states.src), _PRIVATE.contains(states.dst)),  # for NTP's equal ports
    )
    first, second = np.array(signs, np.float64).swapaxes(0, 1)
    # Each sign outweighs all that follow it.
    weights = 0.5 ** np.arange(len(signs))
    second_opened: Mask = weights.dot(second > first) > weights.dot(second < first)
    return second_opened


def _outcomes(states: Conversations, src: Array, dst: Array, complete: Mask) -> dict[str, Array]:
    """The `handshake` and `refused` columns. `complete` says that silence is real."""
    tcp, unheard, reset = states.protocol == TCP, dst & HEARD == 0, _is_only_reset(dst)
    acked = src & ACK != 0
    # Its SYN was accepted, and only the flags of what it sent next would tell more.
    may_have_acked = (src & MORE_FLAGS != 0) & (dst & ACK != 0)
    cases = (  # the first that fits counts
        (unheard & (dst & UNREACHABLE != 0), 0, 1),
        (unheard & (dst & EXPIRED != 0), UNKNOWN, 0),
        # An attempt would have been seen, so this answers something old.
        ((src & HEARD == 0) & complete, UNKNOWN, UNKNOWN),
        (tcp & reset & ~acked, 0, 1),
        (tcp & reset & (src & FLAGS == ACK), UNKNOWN, 1),  # an ACK scan
        (tcp & reset, UNKNOWN, UNKNOWN),  # the end of an older connection
        (tcp & is_established(src, dst), 1, 0),
        (tcp & (src & (SYN | ACK) == SYN) & complete & ~may_have_acked, 0, 0),
        (tcp, UNKNOWN, UNKNOWN),
        # An exporter makes a port-unreachable a flow of its own, so silence may hide a refusal.
        (unheard & complete, 0, UNKNOWN),
        (unheard, UNKNOWN, UNKNOWN),
        (icmp.is_icmp_error(states.protocol, states.src_port), 0, 1),
        (~tcp, 1, 0),
    )
    fits, *outcomes = zip(*cases, strict=True)
    handshake, refused = np.array(outcomes, np.int8).take(np.array(fits).argmax(0), 1)
    return {"handshake": handshake, "refused": refused}


def _is_only_reset(marks: Array) -> Mask:
    only_reset: Mask = marks & (FLAGS ^ ACK) == RST
    return only_reset
