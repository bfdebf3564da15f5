"""A flood: connections or packets at one target, far beyond need."""

from functools import reduce

import numpy as np

from fogward_core.arrays import Array, Mask, distinct, quantiles
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.ports import DNS, DNS_OVER_TLS, HTTPS
from fogward_core.behaviours.behaviour import Behaviour, Finding, loud_level
from fogward_core.behaviours.reasons import describe_duration, describe_peer
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.features.context import PROGRESS, SHORT_WINDOW
from fogward_core.features.pipeline import FeatureBatch

# Connections to one address in 20 s. A heavy web page makes about 100.
NOTE_FROM, SANCTION_FROM, BEYOND_RATE = 300, 600, 2000
# Attempts that get no packet back. A client that retries waits for each one's time-out.
SILENT_ATTEMPTS, SILENT_SECONDS = 80, 2.0
MIN_FORGOTTEN = 1.6  # times the flows in memory; no earlier bursts of their size fade to more
MIN_SIZE_SPREAD = 2.0  # between the quartiles of real transfers; a flood repeats one request
LOOKUPS_WORTH_A_CONNECTION = 10  # each takes a socket of its own, and a page needs hundreds

# Packets a second that get next to no answer. Any real transfer is acknowledged, except video.
FLOOD_PACKET_RATE, VIDEO_PACKET_RATE = 1000, 3000  # the second is about 30 Mbit/s
BEYOND_PACKET_RATE = 10_000  # for what could be video; for anything else, VIDEO_PACKET_RATE
MIN_VIDEO_PACKET_BYTES = 900
MIN_QUIC_ACK_BYTES, MAX_QUIC_ACK_BYTES = 50, 96  # with IP and UDP headers
MIN_ANSWERS = 0.01  # for each packet sent
MIN_SEEN = 100  # packets, or samples of them; fewer show neither a pace nor a lack of answers

# Connections to one service that are held open at once, and get nothing. A browser holds six.
HELD_FROM, BEYOND_HELD = 100, 500
MIN_HELD_SECONDS, MAX_HELD_BYTES = 3.0, 2000
# As good as HELD_FROM: opened in a rush to a stranger, and given nothing but acknowledgements.
RUSHED_FROM, RUSH_SECONDS, MIN_RUSHED_SECONDS = 30, 5.0, 1.5
MAX_ACK_BYTES = 72  # over IPv6, with a timestamp

REPORTS_A_LOOK = 8  # connections that are worth one examination

_SUSPECT_PACKET_RATE = FLOOD_PACKET_RATE / 10
_HELD = "held {:,} idle connections open at once"


class Flood(Behaviour):
    """Finds a host that opens connections to one target, holds them, or sends it packets, in bulk.

    A destination that has answered the host before, or one that it looked up and cannot reach, may
    be its own server in trouble. There only BEYOND_RATE brings a sanction.
    """

    kind = Kind.FLOOD

    def suspects(self, batch: FeatureBatch) -> Array | None:
        peaks = batch.peaks
        if peaks["peer_flows"] < RUSHED_FROM * 0.8 and peaks["packets"] < _SUSPECT_PACKET_RATE:
            return None
        weights = [each for sign in _SIGNS if (each := sign(batch)) is not None]
        return reduce(np.maximum, weights) if weights else None

    def examine(self, flows: RecentFlows) -> Finding | None:
        flows = flows.where(flows.to_reported_peer())
        found = filter(None, (check(flows) for check in (_packets, _connections, _held_open)))
        return max(found, key=lambda each: each.level, default=None)


def _opens_many(batch: FeatureBatch) -> Array | None:
    least = SILENT_ATTEMPTS * 0.9
    if min(batch.peaks["connection_rate"], batch.peaks["peer_flows"]) < least:
        return None
    rate = np.minimum(batch["connection_rate"], batch["peer_flows"]) * _worth(batch.flows.dst_port)
    is_plain = batch.answered & (batch.flows.sampling <= 1)
    weights: Array = (rate >= np.where(is_plain, NOTE_FROM * 0.6, least)) / REPORTS_A_LOOK
    return weights


def _holds_many(batch: FeatureBatch) -> Array | None:
    flows, peaks = batch.flows, batch.peaks
    if peaks["repeats"] < HELD_FROM * 0.8 or not (
        peaks["repeats_open"] >= 0.25 or peaks["repeats_now"] >= HELD_FROM / 2
    ):
        return None
    held = batch.answered & (batch["repeats"] >= HELD_FROM * 0.8)
    if not np.count_nonzero(held):
        return None
    held &= (batch["repeats_open"] >= 0.25) | (batch["repeats_now"] >= HELD_FROM / 2)
    held &= (flows.protocol == TCP) & (flows.dst_bytes <= MAX_HELD_BYTES)
    weights: Array = held / REPORTS_A_LOOK
    return weights


def _rushes(batch: FeatureBatch) -> Mask | None:
    flows, least = batch.flows, RUSHED_FROM * 0.8
    if batch.peaks["repeats_now"] < least or batch.peaks["duration"] < MIN_RUSHED_SECONDS / 2:
        return None
    rushed = (batch["repeats_now"] >= least) & (flows.duration >= MIN_RUSHED_SECONDS / 2)
    if not np.count_nonzero(rushed):
        return None
    rushed &= batch.answered & (flows.protocol == TCP)
    return rushed & _gets_only_acks(flows.src_packets, flows.dst_bytes)


def _sends_fast(batch: FeatureBatch) -> Mask | None:
    if batch.peaks["packets"] < _SUSPECT_PACKET_RATE:
        return None
    flows = batch.flows
    fast: Mask = np.maximum(_packet_rates(batch), batch["src_packet_rate"]) >= _SUSPECT_PACKET_RATE
    if not np.count_nonzero(fast):
        return None
    fast &= _is_one_way(flows.protocol, batch.answered, flows.src_packets, flows.dst_packets)
    # From an outside server's port they are answers: a download's, or a reflector's.
    fast &= batch.local | (batch["from_service_port"] == 0)
    return fast


_SIGNS = _opens_many, _holds_many, _rushes, _sends_fast


def _connections(recent: RecentFlows) -> Finding | None:
    if len(recent) < SILENT_ATTEMPTS:
        return None
    flows = recent.where(recent.start >= recent.start.max() - SHORT_WINDOW)
    if len(flows) < SILENT_ATTEMPTS:
        return None
    worth = _worth(flows.port).mean()
    # When many hosts flood, memory keeps only the latest flows of each. Their pace tells the rest.
    opened, seconds = len(flows), flows.seconds
    if (fading := flows.batch["repeats_now"][flows.report]) > MIN_FORGOTTEN * opened:
        seconds = min(seconds * fading / opened, SHORT_WINDOW)
        opened = max(opened, int(min(fading, opened * SHORT_WINDOW / max(flows.seconds, 0.01))))
    opened = int(opened * _sampling_factor(flows))
    count = opened * worth
    silent = flows.where(~flows.answered & (flows["dst_bytes"] == 0))
    is_silent = len(silent) >= 0.9 * len(flows)
    is_silent = is_silent and silent.most_within(SILENT_SECONDS) * worth >= SILENT_ATTEMPTS
    if count < NOTE_FROM and not is_silent:
        return None
    is_failing = bool(2 * np.count_nonzero(flows.answered) < len(flows))
    is_its_own = flows.has_worked.any()
    is_its_own |= is_failing and flows["named"].any()
    is_many = count >= SANCTION_FROM and (is_failing or not _vary_in_size(recent))
    enough = is_many or (is_silent and not _is_probing(silent))
    level = loud_level(
        alert=is_many,
        agreed=enough and not is_its_own and flows.model_agrees,
        beyond_rate=count >= BEYOND_RATE,
    )
    verb = "tried to open" if is_failing else "opened"
    what = f"{verb} {opened:,} connections in {describe_duration(seconds)}"
    return _finding(flows, level, what)


def _sampling_factor(flows: RecentFlows) -> float:
    """How many flows there were at least, for each that a sampling exporter saw.

    The more of them were sampled only once, the more went unseen. This is Chao's (1987) estimator.
    """
    sampling = int(flows.batch.flows.sampling[flows.report])
    if sampling <= 1:
        return 1
    once = int(np.count_nonzero(flows["packets"] <= 1))
    unseen = once * (once - 1) / (2 * (len(flows) - once + 1))
    return min(1 + unseen / len(flows), sampling)


def _vary_in_size(flows: RecentFlows) -> bool:
    """Whether they carry things of many sizes, as a backup, an installer or a proxy's calls do."""
    counted = flows.where(flows["src_packets"] > 0)  # a live source gives the counters late
    if len(counted) < SILENT_ATTEMPTS:
        return False
    small, large = quantiles(counted["src_bytes"] + counted["dst_bytes"], 0.25, 0.75)
    return small > MAX_HELD_BYTES and large >= MIN_SIZE_SPREAD * small


def _is_probing(flows: RecentFlows) -> bool:
    """Whether they are datagrams to ever other ports, as in hole punching or a traceroute."""
    return bool((flows.protocol == UDP).all() and 2 * len(distinct(flows.port)) > len(flows))


def _held_open(flows: RecentFlows) -> Finding | None:
    if np.count_nonzero(flows.answered) < RUSHED_FROM:
        return None
    ends = np.where(flows.running, flows.now, flows.start + flows["duration"])
    is_idle = (flows.protocol == TCP) & flows.answered & (flows["dst_bytes"] <= MAX_HELD_BYTES)
    is_idle &= flows["src_packets"] > 0  # with no counters yet, it may have closed long ago
    is_rushed = is_idle & (ends - flows.start >= MIN_RUSHED_SECONDS)
    if np.count_nonzero(is_rushed) < RUSHED_FROM:
        return None
    rushed = flows.where(is_rushed & _gets_only_acks(flows["src_packets"], flows["dst_bytes"]))
    is_stranger = not (flows.has_worked.any() or flows["named"].any())
    if is_stranger and rushed.most_within(RUSH_SECONDS) >= RUSHED_FROM and rushed.model_agrees:
        return _finding(rushed, Level.SANCTION, _HELD.format(len(rushed)))
    is_held = is_idle & (ends - flows.start >= MIN_HELD_SECONDS)
    flows, ends = flows.where(is_held), np.sort(ends[is_held])
    since = np.sort(flows.start) + MIN_HELD_SECONDS
    count = (np.arange(1, len(flows) + 1) - ends.searchsorted(since)).max(initial=0)
    if count < HELD_FROM:
        return None
    level = loud_level(alert=True, agreed=flows.model_agrees, beyond_rate=count >= BEYOND_HELD)
    return _finding(flows, level, _HELD.format(count))


def _packets(flows: RecentFlows) -> Finding | None:
    """By the report's own pace, or by all the flows to its target that run beside it."""
    batch, report = flows.batch, flows.report
    least = MIN_SEEN * max(int(batch.flows.sampling[report]), 1)
    if batch.flows.src_packets[report] < least:
        return None
    own = batch.flows[report : report + 1]
    if not _is_one_way(own.protocol, batch.answered[report], own.src_packets, own.dst_packets)[0]:
        return None
    packets, lasted = flows["src_packets"], flows["duration"]
    beside = flows.running | (flows.start + lasted >= own.start[0] + own.duration[0] / 2)
    beside &= (flows.start <= own.start[0] + own.duration[0] / 2) & (packets >= least)
    beside &= _is_one_way(flows.protocol, flows.answered, packets, flows["packets"] - packets)
    rate = max(_packet_rates(batch)[report], flows["src_packet_rate"][beside].sum())
    carries_media = own.protocol[0] == UDP and (own.dst_port[0] >= 1024 or own.dst_port[0] == HTTPS)
    # An exporter may send the acknowledgements of a QUIC download before its data.
    is_quic = own.protocol[0] == UDP and own.dst_port[0] == HTTPS and batch.local[report]
    if is_quic and MIN_QUIC_ACK_BYTES <= batch["src_packet_size"][report] <= MAX_QUIC_ACK_BYTES:
        return None
    could_be_video = carries_media and batch["src_packet_size"][report] >= MIN_VIDEO_PACKET_BYTES
    if rate < (VIDEO_PACKET_RATE if could_be_video else FLOOD_PACKET_RATE):
        return None
    is_beyond = rate >= (BEYOND_PACKET_RATE if could_be_video else VIDEO_PACKET_RATE)
    flows = flows.with_reported_flow(beside)
    level = loud_level(alert=True, agreed=flows.model_agrees, beyond_rate=is_beyond)
    return _finding(flows, level, f"sent {rate:,.0f} packets a second")


def _finding(flows: RecentFlows, level: Level, what: str) -> Finding:
    address, count = flows.dst.item(0), len(set(flows.service.tolist()))
    name = flows.name_of(address)
    ports = str(flows.services()[0]) if count == 1 else f"{count:,} ports"
    reason = f"{what} to {describe_peer(address, name)} on {ports}"
    peers = tuple(filter(None, (name, format_address(address))))
    return Finding(Kind.FLOOD, level, reason, peers, peers[0], flows.targets([address]), flows)


def _gets_only_acks(packets_sent: Array, bytes_received: Array) -> Mask:
    return (packets_sent > 0) & (bytes_received <= MAX_ACK_BYTES * packets_sent)


def _worth(ports: Array) -> Array:
    return np.where((ports == DNS) | (ports == DNS_OVER_TLS), 1 / LOOKUPS_WORTH_A_CONNECTION, 1)


def _packet_rates(batch: FeatureBatch) -> Array:
    """Of each flow, since its last report."""
    seconds = np.maximum(batch.grown[PROGRESS.index("duration")], 1)
    packets = batch.grown[PROGRESS.index("src_packets")]
    rates: Array = packets / seconds * (packets >= MIN_SEEN * batch.flows.sampling)
    return rates


def _is_one_way(protocol: Array, answered: Mask, sent: Array, received: Array) -> Mask:
    """Whether packets go out with no regard to answers. A ping's answers do not make it a use."""
    unheeded = (received < MIN_ANSWERS * sent) | (protocol == ICMP) | (protocol == ICMPV6)
    return np.where(protocol == TCP, ~answered, unheeded)
