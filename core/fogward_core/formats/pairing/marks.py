"""The marks of one side of a conversation: bits that say what it has sent. They only add up."""

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.flows import ACK, FIN, RST, SYN, TCP
from fogward_core.formats.pairing import icmp
from fogward_core.formats.pairing.records import ENDED, FIRST_FLAGS, OPENER, RecordBatch

FLAGS = 0xFFF  # TCP's own
HAS_FLAGS, HAS_PACKETS, HAS_SIZE = 1 << 12, 1 << 13, 1 << 14  # without these they are unknown
HEARD = 1 << 15  # it has a record of its own
OPENS = 1 << 16  # it sent what opens a flow, or the exporter says so
LEADS = 1 << 17  # it has been reported as the initiator of both directions, and stays so
OVER = 1 << 18  # the exporter says that the flow has ended
MORE_FLAGS = 1 << 19  # it may have sent flags that were not exported
UNREACHABLE, EXPIRED = 1 << 20, 1 << 21  # why a packet did not reach it, says an ICMP error


def marks_of(records: RecordBatch) -> Array:
    """What each record shows of its sender."""
    flags, traits = np.maximum(records.flags, 0), records.traits
    marks: Array = (flags & FLAGS).astype(np.uint32) | HEARD
    opens = (flags & (SYN | ACK) == SYN) | icmp.REQUESTS.contains(
        records.protocol, records.src_port
    )
    shown = [
        (HAS_FLAGS, records.flags >= 0),
        (HAS_PACKETS, records.packets >= 0),
        (HAS_SIZE, records.size >= 0),
        (OPENS, opens),
    ]
    if np.count_nonzero(traits):
        partial = (traits & FIRST_FLAGS != 0) & (records.protocol == TCP)
        shown += [(OPENS, traits & OPENER != 0), (OVER, traits & ENDED != 0)]
        shown += [(MORE_FLAGS, partial & (records.packets != 1))]
    for mark, rows in shown:
        marks |= rows * np.uint32(mark)
    return marks


def error_marks(errors: RecordBatch) -> Array:
    """What each ICMP error shows of the host that the quoted packet was meant for."""
    unreachable = icmp.says_unreachable(errors.protocol, errors.src_port, errors.dst_port)
    expired = icmp.EXPIRED.contains(errors.protocol, errors.src_port)
    marks: Array = unreachable * UNREACHABLE | expired * EXPIRED | HAS_PACKETS | HAS_SIZE
    return marks


def is_established(one: Array, other: Array) -> Mask:
    established: Mask = one & other & ACK != 0
    return established


def is_closed(one: Array, other: Array) -> Mask:
    closed: Mask = (one | other) & (RST | OVER) | one & other & FIN != 0
    return closed
