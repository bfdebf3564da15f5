"""Turns the fields of exported records into one-way records: one each, or two for a biflow."""

from dataclasses import replace

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.flows import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, UNKNOWN
from fogward_core.formats.netflow.counters import Counters, forward_counters, reverse_counters
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS
from fogward_core.formats.netflow.ends import NatMappings, ends_of
from fogward_core.formats.netflow.events import Events, ExporterSet, RunningTotals
from fogward_core.formats.netflow.table import FieldTable
from fogward_core.formats.netflow.times import reply_start, span
from fogward_core.formats.pairing.icmp import reversed_ports
from fogward_core.formats.pairing.records import (
    ENDED,
    FIRST_FLAGS,
    ONE_WAY,
    OPENER,
    RUNNING,
    TOTALS,
    RecordBatch,
)

_ACTIVE_TIMEOUT = 2  # of the reasons why a record ended
_INITIATOR, _REVERSE_INITIATOR = 1, 2
_MAX_SYN_BYTES = 100  # with IPv6's header and the most options
_MAX_REFUSAL_SECONDS = 1.0


class GatewayMemory:
    """What the earlier records of a file or a socket have shown of its exporters."""

    def __init__(self) -> None:
        self.nat, self.totals = NatMappings(), RunningTotals()
        self.counts_in_events = ExporterSet()
        # What nfdump's tables leave out about each exporter.
        self.sends_events, self.repeats_counters = ExporterSet(), ExporterSet()
        self.rates = FIFOCache[int, int](MAX_EXPORTERS)


def records_of(
    table: FieldTable, usable: Mask, sampling: Ints, memory: GatewayMemory
) -> RecordBatch:
    ends, events = ends_of(table, memory.nat), Events.of(table)
    start, end = span(table)
    counters = forward_counters(table, ends)
    flags, flag_traits = _flags(table, "", ends.protocol, counters)
    mac = table["mac"].view(np.int64)
    forward = RecordBatch.of(
        **ends._asdict(),
        exporter=table.about("exporter"),
        observed=table.about("observed"),
        start=start,
        end=end,
        packets=counters.packets,
        size=counters.size,
        flags=flags,
        mac=np.where(mac > 0, mac, UNKNOWN),
        sampling=sampling,
        traits=_stated_traits(table) | counters.are_totals * TOTALS | flag_traits,
    )
    if events:
        forward, is_needless = _with_events(table, forward, events, memory.counts_in_events)
        usable = usable & ~is_needless
    forward.traits[forward.packets == UNKNOWN] |= ONE_WAY  # it may not report replies either
    replies = reverse_counters(table, ends)
    if replies is None:
        answered = np.zeros(len(table), bool)
    else:
        answered, backward = replies.counted & usable, _replies(table, forward, replies)
    if events:
        counts = table.has("initiator_bytes")
        memory.totals.add_up([forward, backward] if replies else [forward], events, counts)
        if replies:
            refused = counts & events.deleted & _is_refused_at_once(table, forward, backward)
            forward.flags[refused], backward.flags[refused] = SYN, RST | ACK
    if not answered.any():
        return forward if usable.all() else forward[usable]
    has_forward = usable & (counters.counted | ~answered | (forward.traits & OPENER > 0))
    # Each reply follows the record that it came in.
    places = np.flatnonzero(np.column_stack([has_forward, answered]))
    both = RecordBatch.concat([forward, backward])
    return both[(places >> 1) + (places & 1) * len(table)]


def _is_refused_at_once(table: FieldTable, forward: RecordBatch, backward: RecordBatch) -> Mask:
    """For a firewall that sends no TCP flags. Only a reset ends a connection after two packets."""
    refused: Mask = (forward.packets == 1) & (backward.packets == 1) & (forward.protocol == TCP)
    refused &= (table["initiator_bytes"] == 0) & (table["responder_bytes"] == 0)
    refused &= (forward.flags == UNKNOWN) & (forward.end - forward.start < _MAX_REFUSAL_SECONDS)
    return refused


def _stated_traits(table: FieldTable) -> Array:
    traits: Array = (table["end_reason"] == _ACTIVE_TIMEOUT) * RUNNING
    if "biflow_direction" in table or "initiator_bytes" in table:
        stated = table["biflow_direction"] == _INITIATOR
        implied = table.has("initiator_bytes") & ~table.has("biflow_direction")
        traits |= (stated | implied) * OPENER
    return traits


def _with_events(
    table: FieldTable, records: RecordBatch, events: Events, counting: ExporterSet
) -> tuple[RecordBatch, Mask]:
    """The records with what their events add, and those that a better one will follow.

    A flow with an unknown answer passes for answered once it ends, and for failed while it runs.
    So a first event without counters is left out if its firewall will tell how the flow went.
    """
    counted = (events.updated | events.deleted) & (records.packets > 0)
    will_count = counting.note(records.exporter, counted)
    # Zeros in a first event are counters not yet taken.
    uncounted = (events.created | events.denied) & (records.packets <= 0) & (records.size <= 0)
    # Without one-way counters, an event is about a whole connection, and names its opener first.
    # An old ASA makes a connection of each echo reply too.
    is_icmp = (records.protocol == ICMP) | (records.protocol == ICMPV6)
    opens = ~table.has("delta_packets", "delta_bytes", "total_packets") & ~is_icmp
    opens &= events.created | events.updated | events.deleted | events.denied
    has_counters = (np.maximum(records.packets, records.size) >= 0) & ~uncounted
    runs = (events.created | events.updated) & has_counters
    traits = opens * OPENER | runs * RUNNING | (events.deleted | events.denied) * ENDED
    records = replace(
        records,
        # A denial is of one packet, which got no answer.
        packets=np.where(uncounted, np.where(events.denied, 1, UNKNOWN), records.packets),
        size=np.where(uncounted, UNKNOWN, records.size),
        traits=records.traits | traits.astype(np.uint8),
    )
    return records, events.created & ~events.unnamed & uncounted & will_count


def _replies(table: FieldTable, forward: RecordBatch, counters: Counters) -> RecordBatch:
    flags, flag_traits = _flags(table, "reverse_", forward.protocol, counters)
    traits = forward.traits & (RUNNING | ENDED) | counters.are_totals * TOTALS
    traits |= flag_traits | (table["biflow_direction"] == _REVERSE_INITIATOR) * OPENER
    src_port, dst_port = reversed_ports(forward.protocol, forward.src_port, forward.dst_port)
    return replace(
        forward,
        src=forward.dst,
        dst=forward.src,
        src_port=src_port,
        dst_port=dst_port,
        start=reply_start(table, forward.start, forward.end),
        packets=counters.packets,
        size=counters.size,
        flags=flags,
        mac=np.full(len(table), UNKNOWN),
        traits=traits.astype(np.uint8),
    )


def _flags(
    table: FieldTable, prefix: str, protocol: Array, counters: Counters
) -> tuple[Array, Array]:
    """The TCP flags, and the traits of those that are only the first packet's, as MikroTik's are.

    No field says so. But the repeats of a SYN are small and alike, and a multiple of 4 bytes long.
    Other sizes show that the record holds packets whose flags it leaves out.
    """
    flags = (table[f"{prefix}flags"] | table[f"{prefix}initial_flags"]).view(np.int16) & 0xFFF
    flags[(flags == 0) | (protocol != TCP)] = UNKNOWN  # many exporters leave the field zero
    traits = np.zeros(len(flags), np.uint8)
    only_opens = flags & (SYN | PSH | FIN | RST) == SYN
    if len(rows := np.flatnonzero(only_opens & (counters.packets > 1) & (counters.size > 0))):
        packets, size, asks = counters.packets[rows], counters.size[rows], flags[rows] & ACK == 0
        is_large = size > _MAX_SYN_BYTES * packets
        traits[rows[is_large | (asks & (size % (4 * packets) != 0))]] = FIRST_FLAGS
        # Some systems drop options from a later SYN, so only data proves that it was answered.
        sent_data = rows[asks & (is_large | (size % 4 != 0)) & (size % packets != 0)]
        flags[sent_data] |= ACK | PSH
        traits[sent_data] |= OPENER
    return flags, traits
