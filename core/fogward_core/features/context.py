"""A flow's context: what it did and what its source did lately, in natural units.

While a batch's context is made, it has a row for each feature and a column for each flow. Features
that are computed alike are computed together, because a small batch costs what its calls cost.
"""

import numpy as np

from fogward_core.arrays import ONE, ZERO, Array, Floats, Ints, Mask, constant
from fogward_core.base.addresses import GROUPS, is_ipv4
from fogward_core.base.flows import ICMP, ICMPV6, SYN, TCP, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.base.ports import COMMON, LOGIN, MAIL
from fogward_core.features.counter_slots import TableShape
from fogward_core.features.decaying_counters import CallIntervals, CounterTable, DecayingCounters
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.scaling import SCALES

CONTEXT = tuple(SCALES)
COLUMN = {name: place for place, name in enumerate(CONTEXT)}
PROGRESS = ("opened", "answered", "src_bytes", "dst_bytes", "duration", "src_packets")

# The lifetimes of the decaying counters, in seconds.
SHORT_WINDOW = 20.0
MEDIUM_WINDOW = 120.0
LONG_WINDOW = 600.0

_MAX_GROWTH = constant(2.0**36)  # or one host's bytes would round away those of the hosts beside it
_LONG_WINDOW, _FOR_EVER = constant(LONG_WINDOW), constant(np.inf)
_YES, _UNKNOWN = constant(1, np.int8), constant(UNKNOWN, np.int8)
_START, _END = constant(Phase.START, np.uint8), constant(Phase.END, np.uint8)
_UNCOUNTED, _NO_AMOUNT = constant(UNKNOWN, np.int64), constant(0, np.float32)
_FIRST_HIGH_PORT = constant(1024, np.uint16)
_BYTES, _BROADCAST = np.dtype((np.uint8, 16)), constant(255, np.uint8)


def columns_of(*names: str) -> Ints:
    return np.array([COLUMN[name] for name in names])


def is_answered(flows: FlowBatch) -> Mask:
    """A flow that ended with its outcome unknown gets the benefit of the doubt."""
    accepted: Mask = flows.handshake == _YES
    if np.count_nonzero(unseen := flows.handshake == _UNKNOWN):
        ended = (flows.phase == _END) & (flows.tcp_flags != SYN)
        # Some exporters count only bytes.
        unknown = (flows.dst_packets == _UNCOUNTED) & (ended | (flows.dst_bytes > 0))
        accepted |= unseen & ((flows.dst_packets > 0) | unknown)
    accepted &= flows.refused != _YES
    return accepted


def are_groups(addresses: Array, local: Mask) -> Mask:
    """Which addresses are for multicast or broadcast.

    A flow carries no netmask, and nearly every LAN's broadcast address ends in 255.
    """
    groups = GROUPS.contains(addresses)
    if np.count_nonzero(ends_in_255 := addresses.view(_BYTES)[:, -1] == _BROADCAST):
        groups |= ends_in_255 & local & is_ipv4(addresses)
    return groups


def progress(flows: FlowBatch, answered: Mask) -> Array:
    """The totals that grow over a flow's life. Counting only their growth counts a flow once."""
    counted = flows.src_bytes, flows.dst_bytes, flows.duration, flows.src_packets
    totals = np.array([answered, answered, *counted], np.float32)
    totals[0] = 1
    return np.maximum(totals, _NO_AMOUNT, out=totals)


def _kinds_table() -> tuple[Array, Array]:
    """For each protocol and for each port, a bit for each of _KINDS that it may be."""
    by_protocol, by_port = np.zeros(256, np.uint8), np.zeros(len(COMMON), np.uint8)
    for bit, (protocols, ports) in enumerate(_KINDS.values()):
        by_protocol[protocols] |= 1 << bit
        by_port[ports] |= 1 << bit
    return by_protocol, by_port


# The protocols and the destination ports of each kind of flow.
_KINDS: dict[str, tuple[list[int], slice | Mask]] = {
    "from_service_port": ([TCP, UDP], slice(1024, None)),  # if its source port is a low one
    "tcp": ([TCP], slice(None)),
    "icmp": ([ICMP, ICMPV6], slice(None)),
    "odd_port": ([TCP, UDP], ~COMMON),
    "login_port": ([TCP], LOGIN),
    "mail_port": ([TCP], MAIL),
}
_KINDS_BY_PROTOCOL, _KINDS_BY_PORT = _kinds_table()
_BITS = (np.arange(2 ** len(_KINDS)) >> np.arange(len(_KINDS))[:, None] & 1).astype(np.float32)
_KIND_COLUMNS = columns_of(*_KINDS)
_RATIO_COLUMNS = columns_of("src_packet_rate", "interarrival", "src_packet_size", "dst_packet_size")


def describe_flows(context: Array, flows: FlowBatch, needs_no_answer: Mask) -> None:
    """Fills in what each flow did. It `needs_no_answer` if it has one, or went to a group."""
    counters = flows.src_packets, flows.dst_packets, flows.src_bytes, flows.dst_bytes
    amounts = np.maximum(np.array(counters, np.float64), ZERO)
    src_packets, dst_packets, src_bytes, dst_bytes = amounts[0], amounts[1], amounts[2], amounts[3]
    context[COLUMN["packets"]] = packets = src_packets + dst_packets
    context[COLUMN["bytes"]] = src_bytes + dst_bytes
    context[COLUMN["src_bytes"]], context[COLUMN["dst_bytes"]] = src_bytes, dst_bytes
    context[COLUMN["duration"]] = flows.duration
    divisors = np.maximum(np.array([flows.duration, packets - ONE, src_packets, dst_packets]), ONE)
    amounts[1] = flows.duration  # which makes them the dividends
    context[_RATIO_COLUMNS] = amounts / divisors
    context[COLUMN["unanswered"]] = (flows.phase != _START) > needs_no_answer
    context[COLUMN["uncounted"]] = flows.src_packets == _UNCOUNTED
    bits = _KINDS_BY_PROTOCOL.take(flows.protocol) & _KINDS_BY_PORT.take(flows.dst_port)
    kinds = _BITS.take(bits, axis=1)
    kinds[0][flows.src_port >= _FIRST_HIGH_PORT] = _NO_AMOUNT
    context[_KIND_COLUMNS] = kinds


_CONVERSATION_SUMS = {
    "repeats": LONG_WINDOW,
    "repeats_now": SHORT_WINDOW,
    "repeats_failed": LONG_WINDOW,
    "repeats_sent": LONG_WINDOW,
    "repeats_open": LONG_WINDOW,
}
_HOST_SUMS = {
    "connection_rate": SHORT_WINDOW,
    "host_failed_now": SHORT_WINDOW,
    "host_peers_now": SHORT_WINDOW,
    "host_flows_a_while": MEDIUM_WINDOW,
    "host_flows": LONG_WINDOW,
    "host_peers": LONG_WINDOW,
    "host_ports": LONG_WINDOW,
    "host_neighbours": LONG_WINDOW,
    "host_flows_to_neighbours": LONG_WINDOW,
    "host_sent": LONG_WINDOW,
    "host_open": LONG_WINDOW,
    "host_failed": LONG_WINDOW,
}
# Long sums that are divided by the host's flows. The first is `host_failed` above.
_HOST_SHARES = "error_rate", "syn_ratio", "host_tcp_share", "host_received_per_flow", "port_entropy"
_CONVERSATION_COLUMNS = columns_of(*_CONVERSATION_SUMS)
_HOST_COLUMNS, _SHARE_COLUMNS = columns_of(*_HOST_SUMS), columns_of(*_HOST_SHARES)
_FACT_COLUMNS = columns_of("tcp", "to_group", "to_local")
_FLOWS = list(_HOST_SUMS).index("host_flows")

# In the order of `FlowKeys.in_counters`.
_PEERS, _PORTS, _CONVERSATIONS, _HOSTS, _INTERVALS = range(5)
_TABLES = (
    CounterTable(TableShape(64, 4), [LONG_WINDOW]),
    CounterTable(TableShape(32, 4), [LONG_WINDOW]),
    CounterTable(TableShape(128, 8), [*_CONVERSATION_SUMS.values()]),
    # The other shares follow its sums, and last comes the time for which it was watched.
    CounterTable(TableShape(1, 1), [*_HOST_SUMS.values()] + [LONG_WINDOW] * len(_HOST_SHARES)),
)
_INTERVALS_SHAPE = TableShape(64, 4)


class ContextTracker:
    """Counts what each host has lately done, in all and towards each peer, port and service."""

    def __init__(self) -> None:
        self._counters = DecayingCounters(_TABLES, others=[_INTERVALS_SHAPE])
        first_place = self._counters.first_places[_INTERVALS]
        self._intervals = CallIntervals(_INTERVALS, _INTERVALS_SHAPE, first_place)

    def describe(
        self,
        context: Array,
        start: Floats,
        keys: FlowKeys,
        slots: Ints,
        times: Floats,
        grown: Array,
    ) -> Floats:
        """Fills in what each flow's source has done, from the flow's own part of the context.

        `grown` is how much PROGRESS each report adds to its flow. Returns the warmth, which is how
        near a new host's counts are to their full level.
        """
        add, lookup = self._counters.add, self._counters.look_up(slots, keys.in_counters, times)
        grown = np.minimum(grown.astype(np.float64), _MAX_GROWTH)
        opened, sent, received, lasted = grown[0], grown[2], grown[3], grown[4] / _LONG_WINDOW
        facts = context.take(_FACT_COLUMNS, axis=0).astype(np.float64)
        tcp, to_host = facts[0], ONE - facts[1]
        to_neighbour = facts[2] * to_host
        # An opening counts as a failure until its answer is reported. Nobody answers a group.
        failed = (opened - grown[1]) * to_host

        repeats = opened, opened, failed, sent, lasted
        context[_CONVERSATION_COLUMNS] = np.maximum(add(lookup, _CONVERSATIONS, repeats), ZERO)
        context[COLUMN["peer_flows"]] = add(lookup, _PEERS, [opened])
        context[COLUMN["port_flows"]] = to_port = add(lookup, _PORTS, [opened])[0]
        is_new = (lookup.idle[: _PORTS + 1] > _LONG_WINDOW).astype(np.float64)
        new_peer, new_port = opened * is_new[_PEERS], opened * is_new[_PORTS]
        watched = lookup.idle[_HOSTS]
        watched[watched == _FOR_EVER] = ZERO
        # The mean of -log p(port) over the host's flows estimates the entropy.
        familiarity = opened * np.log2(np.maximum(to_port, ONE))
        amounts = (
            *(opened, failed, new_peer, opened, opened, new_peer, new_port),
            *(new_peer * to_neighbour, opened * to_neighbour, sent, lasted, failed),
            *(failed * tcp, opened * tcp, received, familiarity, watched),
        )
        sums = add(lookup, _HOSTS, amounts)
        sums.clip(ZERO, _FOR_EVER, out=sums)
        context[_HOST_COLUMNS] = sums[: len(_HOST_SUMS)]
        count = np.maximum(sums[_FLOWS], ONE)
        shares = sums[len(_HOST_SUMS) - 1 : -1] / count
        shares[-1] = np.maximum(np.log2(count) - shares[-1], ZERO)
        context[_SHARE_COLUMNS] = shares

        beat, regularity = self._intervals.add(lookup.runs, start, opened.astype(bool))
        context[COLUMN["beat"]], context[COLUMN["regularity"]] = beat, regularity
        warmth: Floats = np.minimum(sums[-1] / _LONG_WINDOW, ONE)
        return warmth
