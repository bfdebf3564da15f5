"""The packets and bytes of records, in each direction, from whichever counters they have."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ICMP, ICMPV6, MAX_COUNT, TCP, UDP, UNKNOWN
from fogward_core.formats.netflow.ends import Ends
from fogward_core.formats.netflow.table import FieldTable

# In order of preference: the first that has counted anything holds.
_FORWARD = ("delta", "initiator", "total", "out")
_REVERSE = ("reverse_delta", "responder", "reverse_total", "out")
_OF_PAYLOAD = ("initiator", "responder")
_IPV4_HEADER, _IPV6_HEADER = 20, 40
_TRANSPORT_HEADERS = np.zeros(256, np.int64)
_TRANSPORT_HEADERS[[TCP, UDP, ICMP, ICMPV6]] = 20, 8, 8, 8


class Counters(NamedTuple):
    """What went one way. A counter that the exporter does not send is UNKNOWN."""

    packets: Ints
    size: Ints  # IP bytes; without a count of packets, a firewall's are those of the payload
    are_totals: Mask  # since the flow began, and not since its last record

    @property
    def counted(self) -> Mask:
        return (self.packets > 0) | (self.size > 0)


def forward_counters(table: FieldTable, ends: Ends) -> Counters:
    packets, size, are_totals = _first_counted(table, _FORWARD, ends)
    if "asa_event" in table and "total_bytes" in table:
        # An old ASA adds up both directions, which would make an upload of every download.
        is_sum = table.has("asa_event") & ~table.has("initiator_bytes", "delta_bytes")
        are_totals = are_totals & ~is_sum  # it sends them once, at the teardown
        size[is_sum & (ends.protocol != ICMP) & (ends.protocol != ICMPV6)] = UNKNOWN
    return Counters(packets, size, are_totals)


def reverse_counters(table: FieldTable, ends: Ends) -> Counters | None:
    """None if no template has any."""
    if not any(_is_sent(table, kind) for kind in _REVERSE):
        return None
    return _first_counted(table, _REVERSE, ends)


def _is_sent(table: FieldTable, kind: str) -> bool:
    return f"{kind}_packets" in table or f"{kind}_bytes" in table


def _first_counted(table: FieldTable, kinds: tuple[str, ...], ends: Ends) -> Counters:
    found = None
    for kind in kinds:
        if not _is_sent(table, kind):
            continue
        other = _counters(table, kind, ends)
        if kind == "out" and kinds == _REVERSE:
            same_way = ~_out_is_reverse(table)
            other.packets[same_way] = other.size[same_way] = UNKNOWN
        if found is not None:
            holds = found.counted | (~other.counted & (np.maximum(found.packets, found.size) == 0))
            other = Counters(*(np.where(holds, *pair) for pair in zip(found, other, strict=True)))
        found = other
    return found or _counters(table, kinds[0], ends)


def _counters(table: FieldTable, kind: str, ends: Ends) -> Counters:
    packets, size = _counter(table, f"{kind}_packets"), _counter(table, f"{kind}_bytes")
    packets[(packets == 0) & (size > 0)] = UNKNOWN  # the field is there, and never filled
    if kind not in _OF_PAYLOAD:
        return Counters(packets, size, np.full(len(table), kind.endswith("total")))
    ip_header = np.where(is_ipv4(ends.src), _IPV4_HEADER, _IPV6_HEADER)
    headers = np.maximum(packets, 0) * (ip_header + _TRANSPORT_HEADERS.take(ends.protocol))
    size = np.minimum(size + headers * (size >= 0), MAX_COUNT)
    return Counters(packets, size, np.zeros(len(table), bool))


def _counter(table: FieldTable, name: str) -> Array:
    return np.where(table.has(name), np.minimum(table[name], MAX_COUNT).view(np.int64), UNKNOWN)


def _out_is_reverse(table: FieldTable) -> Mask:
    """Where OUT_BYTES counts the replies, as nProbe and nfdump have it.

    By the standard it counts the same packets as they left, and so it repeats IN_BYTES or is zero.
    """
    came, left = table["delta_bytes"], table["out_bytes"]
    is_reverse: Mask = (came > 0) & ((came != left) | table.has("ntop"))
    return is_reverse
