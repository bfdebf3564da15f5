"""A flow's context: what it did and what its source did lately, in natural units."""

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask
from fogward_core.base.addresses import GROUPS, is_ipv4, words
from fogward_core.base.flows import ICMP, ICMPV6, SYN, TCP, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.base.hashing import hash_combine, service_keys
from fogward_core.base.ports import COMMON, LOGIN, MAIL
from fogward_core.features.decaying_counters import CallIntervals, DecayingCounters
from fogward_core.features.scaling import SCALES

CONTEXT = tuple(SCALES)
COLUMN = {name: place for place, name in enumerate(CONTEXT)}
PROGRESS = ("opened", "answered", "src_bytes", "dst_bytes", "duration", "src_packets")

# The lifetimes of the decaying counters, in seconds.
SHORT_WINDOW = 20.0
MEDIUM_WINDOW = 120.0
LONG_WINDOW = 600.0

_MAX_GROWTH = 2.0**36  # or one host's bytes would round away those of the hosts beside it


def is_answered(flows: FlowBatch) -> Mask:
    """A flow that ended with its outcome unknown gets the benefit of the doubt."""
    unknown = (flows.dst_packets == UNKNOWN) & (flows.phase == Phase.END) & (flows.tcp_flags != SYN)
    unknown |= (flows.dst_packets == UNKNOWN) & (flows.dst_bytes > 0)  # some count only bytes
    likely = (flows.handshake == UNKNOWN) & ((flows.dst_packets > 0) | unknown)
    accepted: Mask = ((flows.handshake == 1) | likely) & (flows.refused != 1)
    return accepted


def progress(flows: FlowBatch, answered: Mask) -> Array:
    """The totals that grow over a flow's life. Counting only their growth counts a flow once."""
    sent, received = np.maximum(flows.src_bytes, 0), np.maximum(flows.dst_bytes, 0)
    totals = [np.ones(len(flows)), answered, sent, received, flows.duration]
    return np.array([*totals, np.maximum(flows.src_packets, 0)], np.float32)


class ContextTracker:
    """Counts what each host has lately done, in all and towards each peer, port and service."""

    def __init__(self) -> None:
        lifetimes = [LONG_WINDOW, SHORT_WINDOW] + [LONG_WINDOW] * 3
        self._conversations = DecayingCounters(lifetimes, 128, 8)
        self._peers = DecayingCounters([LONG_WINDOW], 64, 4)
        self._ports = DecayingCounters([LONG_WINDOW], 32, 4)
        lifetimes = [SHORT_WINDOW] * 3 + [MEDIUM_WINDOW] + [LONG_WINDOW] * 13  # as in `amounts`
        self._hosts = DecayingCounters(lifetimes, 1, 1)
        self._intervals = CallIntervals(64, 4)

    def describe(
        self,
        flows: FlowBatch,
        hosts: Array,
        dst_local: Mask,
        answered: Mask,
        slots: Ints,
        times: Floats,
        grown: Array,
    ) -> dict[str, Array]:
        """Columns of CONTEXT, a hash of each `conversation`, and `warmth`.

        That is how near a new host's counts are to their full level.

        `grown` is how much PROGRESS each report adds to its flow.
        """
        to_group = GROUPS.contains(flows.dst) | (dst_local & _ends_in_255(flows.dst))
        opened, got_answer, sent, received, lasted, _ = np.minimum(grown, _MAX_GROWTH)
        # An opening counts as a failure until its answer is reported. Nobody answers a group.
        failed = (opened - got_answer) * ~to_group

        src, dst = words(hosts), words(flows.dst)
        host = hash_combine(src[:, 0], src[:, 1])
        peer = hash_combine(hash_combine(host, dst[:, 0]), dst[:, 1])
        service = service_keys(flows.protocol, flows.dst_port)
        conversation = hash_combine(peer, service)

        calls = self._conversations.look_up(slots, conversation, times)
        repeats, repeats_now, repeats_failed, repeats_sent, repeats_lasted = (
            self._conversations.add(calls, [opened, opened, failed, sent, lasted])
        )
        at_peer = self._peers.look_up(slots, peer, times)
        at_port = self._ports.look_up(slots, hash_combine(host, service), times)
        at_host = self._hosts.look_up(slots, host, times)
        (to_peer,) = self._peers.add(at_peer, [opened])
        (to_port,) = self._ports.add(at_port, [opened])
        new_peer = opened * (at_peer.idle > LONG_WINDOW)
        tcp, to_neighbour = flows.protocol == TCP, dst_local & ~to_group
        amounts = {
            "flows_now": opened,
            "failed_now": failed,
            "peers_now": new_peer,
            "flows_a_while": opened,
            "flows": opened,
            "connections": opened * tcp,
            "received": received,
            "failed": failed,
            "half_open": failed * tcp,
            "peers": new_peer,
            "ports": opened * (at_port.idle > LONG_WINDOW),
            "to_neighbours": opened * to_neighbour,
            "neighbours": new_peer * to_neighbour,
            "sent": sent,
            "lasted": lasted,
            "port_familiarity": opened * np.log2(np.maximum(to_port, 1)),
            "watched": np.where(np.isinf(at_host.idle), 0, at_host.idle),
        }
        sums = self._hosts.add(at_host, list(amounts.values()))
        source = dict(zip(amounts, sums.clip(0, out=sums), strict=True))
        count = np.maximum(source["flows"], 1)
        beat, regularity = self._intervals.add(slots, conversation, flows.start, opened > 0)
        return {
            **_of_flow(flows, answered, to_group),
            "conversation": conversation,
            "to_local": dst_local,
            "to_group": to_group,
            "syn_ratio": source["half_open"] / count,
            # The mean of -log p(port) over the host's flows estimates the entropy.
            "port_entropy": np.maximum(np.log2(count) - source["port_familiarity"] / count, 0),
            "error_rate": source["failed"] / count,
            "connection_rate": source["flows_now"],
            "host_failed_now": source["failed_now"],
            "host_peers_now": source["peers_now"],
            "host_flows_a_while": source["flows_a_while"],
            "host_flows": source["flows"],
            "host_tcp_share": source["connections"] / count,
            "host_received_per_flow": source["received"] / count,
            "host_failed": source["failed"],
            "host_peers": source["peers"],
            "host_ports": source["ports"],
            "host_neighbours": source["neighbours"],
            "host_flows_to_neighbours": source["to_neighbours"],
            "host_sent": source["sent"],
            "host_open": source["lasted"] / LONG_WINDOW,
            "peer_flows": to_peer,
            "port_flows": to_port,
            "repeats": repeats,
            "repeats_now": repeats_now,
            "repeats_failed": np.maximum(repeats_failed, 0),
            "repeats_sent": repeats_sent,
            "repeats_open": repeats_lasted / LONG_WINDOW,
            "warmth": np.minimum(source["watched"] / LONG_WINDOW, 1),
            "beat": beat,
            "regularity": regularity,
        }


def _of_flow(flows: FlowBatch, answered: Mask, to_group: Mask) -> dict[str, Array]:
    counters = flows.src_packets, flows.src_bytes, flows.dst_packets, flows.dst_bytes
    src_packets, src_bytes, dst_packets, dst_bytes = (np.maximum(each, 0.0) for each in counters)
    packets, size = src_packets + dst_packets, src_bytes + dst_bytes
    has_ports = (flows.protocol == TCP) | (flows.protocol == UDP)
    return {
        "bytes": size,
        "packets": packets,
        "interarrival": flows.duration / np.maximum(packets - 1, 1),
        "duration": flows.duration,
        "src_bytes": src_bytes,
        "dst_bytes": dst_bytes,
        "src_packet_size": src_bytes / np.maximum(src_packets, 1),
        "dst_packet_size": dst_bytes / np.maximum(dst_packets, 1),
        "src_packet_rate": src_packets / np.maximum(flows.duration, 1),
        "tcp": flows.protocol == TCP,
        "icmp": (flows.protocol == ICMP) | (flows.protocol == ICMPV6),
        "unanswered": ~answered & ~to_group & (flows.phase != Phase.START),
        "uncounted": flows.src_packets == UNKNOWN,
        "from_service_port": has_ports & (flows.src_port < 1024) & (flows.dst_port >= 1024),
        "odd_port": has_ports & ~COMMON[flows.dst_port],
        "login_port": (flows.protocol == TCP) & LOGIN[flows.dst_port],
        "mail_port": (flows.protocol == TCP) & MAIL[flows.dst_port],
    }


def _ends_in_255(addresses: Array) -> Mask:
    """A flow carries no netmask, and nearly every LAN's broadcast address looks like this."""
    last_byte = words(addresses)[:, 1] >> np.uint64(56)
    broadcast: Mask = is_ipv4(addresses) & (last_byte == 255)
    return broadcast
