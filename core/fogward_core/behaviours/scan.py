"""A scan: attempts on many hosts or ports, mostly failing."""

from collections import Counter

import numpy as np

from fogward_core.arrays import Array, Mask, distinct
from fogward_core.base.addresses import words
from fogward_core.base.flows import ICMP, ICMPV6, UDP
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.ports import HTTPS, UPKEEP
from fogward_core.base.text import counted
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding, loud_level
from fogward_core.behaviours.reasons import describe_duration, describe_peer, describe_services
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.features.pipeline import FeatureBatch

# A target is one port of one host. These count the failed ones in ten minutes.
FAILURES_TO_SUSPECT = 3
NOTE_FROM = 20
ALERT_FROM = 40  # a phone that has lost its uplink gets to about 30
SANCTION_FROM = 60  # if the model agrees
FAST_TARGETS, FAST_SECONDS = 25, 5.0  # as good as SANCTION_FROM; no client gives up that fast
BEYOND_RATE = 200  # most of a /24
# Of domains that have answered before. Whoever owns one can give it any number of addresses.
MAX_KNOWN_ADDRESSES = 1000

MIN_FAILING = 0.75  # of the hosts on one port, or of the ports of one host
MIN_IN_A_ROW = 8  # hosts on one port, or ports of one host; fewer are a client's fall-backs
MIN_PATIENCE = 0.35  # seconds; attempts that are all younger may yet be answered
# Higher ports are clients'. Hole punching and traceroute try many of those on one host.
LAST_TCP_PORT, LAST_UDP_PORT = 32_767, 1023


class Scan(Behaviour):
    """Finds a host that tries one port on many hosts, or many ports on one.

    A destination that the host has looked up, or that has answered it before, is no target. So a
    monitor's standing checks stay out of it, even when all of them fail. Failures that are
    scattered over hosts and ports alike are a peer-to-peer program's, and get only a note.
    """

    kind = Kind.SCAN
    follows_bursts = True

    def suspects(self, batch: FeatureBatch) -> Array | None:
        if batch.peaks["host_failed"] < FAILURES_TO_SUSPECT:
            return None
        is_target = ~batch.answered & (batch["host_failed"] >= FAILURES_TO_SUSPECT)
        if not np.count_nonzero(is_target):
            return None
        if batch.peaks["to_group"]:
            is_target &= batch["to_group"] == 0
        is_named = batch["named"] > 0
        is_target &= is_named | ~batch.has_worked
        is_excused = is_named & (batch["host_ports"] < NOTE_FROM)
        # All the tries of one target weigh about as much as one.
        tries = np.maximum(np.floor(batch["repeats"]), 1)
        targets = np.where(is_excused, BEYOND_RATE, NOTE_FROM - FAILURES_TO_SUSPECT)
        weights: Array = is_target / (targets * tries)
        return weights

    def examine(self, flows: RecentFlows) -> Finding | None:
        failed = ~flows.answered
        if np.count_nonzero(failed) < NOTE_FROM:
            return None
        is_known, is_named = flows.has_worked & failed, flows["named"] > 0
        by_name = is_known & is_named
        is_many = np.count_nonzero(by_name) >= MAX_KNOWN_ADDRESSES
        if is_many and len(distinct(flows.peer[by_name])) >= MAX_KNOWN_ADDRESSES:
            is_known &= ~by_name
        counts = (flows["to_group"] == 0) & ~is_known
        if not _may_be_enough(flows, failed & counts, is_named):
            return None
        flows = flows.where(counts)
        # One flow for each target, and an answered one if there is any.
        order = np.argsort(~flows.answered, kind="stable")
        flows = flows.where(order[np.unique(flows.target[order], return_index=True)[1]])
        is_named = flows["named"] > 0
        failures = Counter(flows.peer[is_named & ~flows.answered].tolist())
        if len(failures) < BEYOND_RATE:  # a name excuses a host's service, but not all of its ports
            for host in (each for each, ports in failures.items() if ports >= NOTE_FROM):
                is_named &= flows.peer != host
            flows = flows.where(~is_named)
        failed = ~flows.answered
        if failed.sum() < NOTE_FROM:
            return None
        is_served = _are_served(flows)
        on_port = _in_a_row(flows.service, failed)
        on_host = _in_a_row(flows.peer, failed & is_served, is_served)
        scattered = failed & (on_port == 0) & (on_host == 0)
        # A peer-to-peer program's default port is popular, but most of its peers use others.
        on_port *= (flows.port < 1024) | (on_port > scattered.sum())
        by_port = (on_port > 0).sum() >= (on_host > 0).sum()
        scan = flows.where((on_port if by_port else on_host) > 0)
        if len(scan) < NOTE_FROM:
            return _scattered(flows.where(failed))
        is_early = flows.now - scan.start.min() < MIN_PATIENCE and len(scan) < BEYOND_RATE
        if is_early and _may_be_answered(scan):
            return None
        odd = scan.where(~_could_be_an_outage(scan))
        enough = len(odd) >= SANCTION_FROM or odd.most_within(FAST_SECONDS) >= FAST_TARGETS
        # These began and failed within a moment, faster than any client gives up.
        enough |= is_early and len(odd) >= NOTE_FROM
        level = loud_level(
            alert=len(odd) >= ALERT_FROM,
            agreed=enough and scan.model_agrees,
            beyond_rate=len(scan) >= BEYOND_RATE,
        )
        peers = scan.peers(MAX_PEERS)
        return Finding(self.kind, level, _reason(scan), peers, None, _stops(scan), scan)


def _may_be_enough(flows: RecentFlows, failed: Mask, is_named: Mask) -> bool:
    """Whether the failures could earn a note. Busy clients and hole punching end here, cheaply."""
    if np.count_nonzero(failed) < NOTE_FROM:
        return False
    peers, services = flows.peer[failed].tolist(), flows.service[failed].tolist()
    targets = set(zip(peers, services, strict=True))
    hosts, most_on_a_port = len(set(peers)), len(targets) - len(set(services)) + 1
    if len(targets) < NOTE_FROM:
        return False
    if hosts < NOTE_FROM and most_on_a_port < MIN_IN_A_ROW:
        return bool(np.count_nonzero(failed & _are_served(flows)) >= NOTE_FROM)
    most_on_a_host = len(targets) - hosts + 1
    has_no_excuse = hosts >= BEYOND_RATE or most_on_a_host >= NOTE_FROM
    return has_no_excuse or bool(np.count_nonzero(failed & ~is_named) >= NOTE_FROM)


def _are_served(flows: RecentFlows) -> Mask:
    served: Mask = flows.port <= np.where(flows.protocol == UDP, LAST_UDP_PORT, LAST_TCP_PORT)
    return served


def _in_a_row(keys: Array, failed: Mask, among: Mask | None = None) -> Array:
    """For each failed target, how many share its key, if they are enough and mostly fail."""
    which = np.sort(keys).searchsorted(keys)
    failures, tries = np.bincount(which, failed), np.bincount(which, among)
    counts = (failures >= MIN_IN_A_ROW) & (failures >= MIN_FAILING * tries)
    return (failures * counts)[which] * failed


def _could_be_an_outage(scan: RecentFlows) -> Mask:
    """Which are calls that any client makes all over the internet, and not within one network.

    They all fail when the uplink does. A cache or encrypted DNS hides that they were looked up.
    """
    is_ping = (scan.protocol == ICMP) | (scan.protocol == ICMPV6)
    is_routine = (is_ping | (scan.port == HTTPS) | UPKEEP[scan.port]) & (scan["to_local"] == 0)
    high, low = words(scan.dst).T
    networks = high ^ (low << np.uint64(8))  # all but the last byte
    which, targets = np.unique(networks, return_inverse=True, return_counts=True)[1:]
    could_be: Mask = is_routine & (targets[which] < NOTE_FROM)
    return could_be


def _may_be_answered(scan: RecentFlows) -> bool:
    return bool(scan.running.mean() > 1 - MIN_FAILING)


def _stops(scan: RecentFlows) -> tuple[TrafficMatch, ...]:
    """Its ports or its hosts, whichever are fewer."""
    services, addresses = scan.services(), scan.addresses()
    return tuple(services) if len(services) <= len(addresses) else scan.targets(addresses)


def _reason(scan: RecentFlows) -> str:
    services, addresses = scan.services(), scan.addresses()
    hosts = counted(len(addresses), "host")
    if len(addresses) == 1:
        hosts = describe_peer(addresses[0], None)
    if len(services) <= 3:
        what = f"{hosts} on {describe_services(services)}"
    else:
        what = f"{len(services):,} ports of {hosts}"
    return f"tried {what} in {describe_duration(scan.seconds)}, and none accepted"


def _scattered(failed: RecentFlows) -> Finding | None:
    hosts, ports = len(set(failed.peer.tolist())), len(set(failed.service.tolist()))
    if min(hosts, ports) < NOTE_FROM:
        return None
    reason = (
        f"tried {hosts:,} hosts on {ports:,} ports in {describe_duration(failed.seconds)} "
        "without an answer, as peer-to-peer programs and some botnets do"
    )
    return Finding(Kind.SCAN, Level.NOTE, reason, failed.peers(MAX_PEERS), flows=failed)
