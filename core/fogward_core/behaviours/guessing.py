"""Password guessing: many short sessions at a login service, or many tries in one."""

import numpy as np

from fogward_core.arrays import Array, distinct, quantiles
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import TCP
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.ports import DATABASE, FTP, PLAIN_WEB, REPEATED_LOGIN, RTSP, SHELL_LOGIN
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding, loud_level
from fogward_core.behaviours.reasons import describe_duration, describe_peer, describe_service
from fogward_core.behaviours.recent_flows import MIN_SESSION_PACKETS, RecentFlows
from fogward_core.features.context import PROGRESS, SHORT_WINDOW
from fogward_core.features.pipeline import FeatureBatch

# Sessions at one service in ten minutes: for an alert, a sanction if the model agrees, and one
# in any case. Programs log in to brokers and file shares all day, so there it takes more. So it
# does at a shell that was looked up, as when many repositories are fetched from one server.
SHELL_SESSIONS, OTHER_SESSIONS = (20, 25, 60), (150, 300, 300)
MAX_SESSION_BYTES = 30_000
MAX_SIZE_RATIO = 1.5  # to the median; refusals are all alike
# A poller waits between its sessions. A guesser is always in one, or else very quick.
MIN_BUSY_SHARE, MAX_QUICK_GAP = 0.3, 2.5
MIN_TIMER_GAP, MAX_TIMER_SPREAD = 0.45, 0.4  # seconds, and the gaps' quartiles over their median
# Sessions a second at a web server outside. Fewer may be polling, and more are a flood.
MIN_WEB_SESSION_RATE, MAX_WEB_SESSION_RATE = 2.0, 30.0
MIN_DATA_PORTS = 8  # FTP opens another port for each file, and only after a login

# Packets a second each way in one connection: more than anybody types, or any page polls.
TYPED_RATE, WEB_RATE = 5.0, 10.0
BEYOND_RATE_FACTOR, STRANGER_RATE_FACTOR = 4, 2  # the second at a new bare address outside
MIN_TRIES_PACKETS = 200
MIN_REQUEST_BYTES, MAX_TRY_BYTES = 100, 700  # of an average packet, with its headers

_SUSPECT_WEB_SESSIONS = 0.6 * MIN_WEB_SESSION_RATE * SHORT_WINDOW


class Guessing(Behaviour):
    """Finds a host that is turned away by a login service again and again.

    A flow does not show that a password was wrong. It shows sessions that are short and alike,
    each begun as soon as the last has ended.
    """

    kind = Kind.GUESSING

    def suspects(self, batch: FeatureBatch) -> Array | None:
        weights = _session_weights(batch)
        if _may_hold_tries(batch):
            is_fast = _pace_of_tries(batch) >= 1
            weights = is_fast if weights is None else np.maximum(weights, is_fast)
        return None if weights is None else weights * batch.answered

    def examine(self, flows: RecentFlows) -> Finding | None:
        port = flows.batch.flows.dst_port[flows.report]
        if port == FTP and _moves_files(flows):
            return None
        # Any connection looks short when few of its packets are sampled, and all look alike.
        if (found := _in_one_connection(flows)) or flows.batch.flows.sampling[flows.report] > 1:
            return found
        return _in_sessions(
            flows.where((flows.port == port) & (flows.protocol == TCP) & flows.answered)
        )


def _session_weights(batch: FeatureBatch) -> Array | None:
    """What each report weighs as one of many short sessions, or None if none is."""
    peaks, ports = batch.peaks, batch.flows.dst_port
    may_be_web = peaks["repeats_now"] >= _SUSPECT_WEB_SESSIONS
    if not (peaks["login_port"] or may_be_web) or peaks["port_flows"] < 0.6 * SHELL_SESSIONS[0]:
        return None
    sessions = batch["login_port"] > 0
    if may_be_web and np.count_nonzero(is_web := PLAIN_WEB.take(ports)):
        is_web &= (batch["to_local"] == 0) & (batch["repeats_now"] >= _SUSPECT_WEB_SESSIONS)
        sessions |= is_web & (batch["repeats_now"] <= MAX_WEB_SESSION_RATE * SHORT_WINDOW)
    is_shell = SHELL_LOGIN.take(ports)
    sessions &= is_shell | (batch["named"] == 0)
    if not np.count_nonzero(sessions):
        return None
    least = np.where(is_shell, SHELL_SESSIONS[0], OTHER_SESSIONS[0])
    sessions &= batch["port_flows"] >= 0.6 * least
    if not np.count_nonzero(sessions):
        return None
    # A site's own web application opens a session at its database for every page.
    sessions &= ~(DATABASE.take(ports) & batch.local & (batch["to_local"] > 0))
    beat = batch["beat"]
    sessions &= (beat <= 2 * MAX_QUICK_GAP) | (batch.flows.duration >= MIN_BUSY_SHARE * beat)
    weights: Array = sessions / (0.4 * least)
    return weights


def _moves_files(flows: RecentFlows) -> bool:
    is_data = flows.to_reported_peer() & flows.answered & (flows.protocol == TCP)
    return len(distinct(flows.port[is_data & (flows.port >= 1024)])) >= MIN_DATA_PORTS


def _in_sessions(flows: RecentFlows) -> Finding | None:
    if not len(flows):
        return None
    is_shell = SHELL_LOGIN[flows.port[0]]
    is_rare = is_shell and (flows["named"] == 0).sum() >= SHELL_SESSIONS[0]
    alert_from, sanction_from, beyond = SHELL_SESSIONS if is_rare else OTHER_SESSIONS
    sent, packets = flows["src_bytes"], flows["src_packets"]
    is_short = (sent + flows["dst_bytes"] <= MAX_SESSION_BYTES) & (flows["duration"] <= 120)
    is_short &= (packets >= MIN_SESSION_PACKETS) | (packets == 0)  # live counters come late
    if not is_shell:  # at a service that it looked up, it is a client that keeps reconnecting
        is_short &= flows.to_reported_peer() & (flows["named"] == 0)
    flows = flows.where(is_short)
    if len(flows) < alert_from or not (sizes := flows["src_bytes"]).any():
        return None
    ratio = np.where(sizes > 0, sizes / quantiles(sizes[sizes > 0], 0.5)[0], 1)
    flows = flows.where((ratio <= MAX_SIZE_RATIO) & (ratio >= 1 / MAX_SIZE_RATIO))
    count = len(flows)
    if count < alert_from or not _is_relentless(flows):
        return None
    rate = count / max(flows.seconds, 1)
    if PLAIN_WEB[flows.port[0]] and not MIN_WEB_SESSION_RATE <= rate <= MAX_WEB_SESSION_RATE:
        return None
    agreed = count >= sanction_from and flows.model_agrees
    level = loud_level(alert=True, agreed=agreed, beyond_rate=count >= beyond)
    if not is_shell and _is_on_a_timer(flows):
        level = Level.NOTE
    what = f"opened {count:,} short sessions of one size in {describe_duration(flows.seconds)}"
    return _finding(flows, level, what)


def _is_relentless(flows: RecentFlows) -> bool:
    """Whether the sessions leave no pause, at the host that gets the most of them."""
    which, counts = np.unique(flows.peer, return_inverse=True, return_counts=True)[1:]
    if counts.max() < 3:  # one password for many hosts
        return flows.seconds / len(flows) <= MAX_QUICK_GAP
    flows = flows.where(which == counts.argmax())
    gap = flows.seconds / (len(flows) - 1)
    typical_gap = min(gap, quantiles(np.diff(np.sort(flows.start)), 0.5)[0] * 4)
    return typical_gap <= MAX_QUICK_GAP or flows["duration"].mean() >= MIN_BUSY_SHARE * gap


def _is_on_a_timer(flows: RecentFlows) -> bool:
    """Whether the sessions keep a beat, as firmware does that connects anew for each reading."""
    early, gap, late = quantiles(np.diff(np.sort(flows.start)), 0.25, 0.5, 0.75)
    return gap >= MIN_TIMER_GAP and late - early <= MAX_TIMER_SPREAD * gap


def _in_one_connection(flows: RecentFlows) -> Finding | None:
    batch, report = flows.batch, flows.report
    # A few samples that fall close together show no pace.
    if batch.flows.src_packets[report] < MIN_TRIES_PACKETS * max(batch.flows.sampling[report], 1):
        return None
    if (pace := _pace_of_tries(batch)[report]) < 1:
        return None
    flows = flows.with_reported_flow(np.zeros(len(flows), bool))
    is_known = (flows.has_worked | (flows["named"] > 0) | (flows["to_local"] > 0)).any()
    factor = BEYOND_RATE_FACTOR if is_known else STRANGER_RATE_FACTOR
    level = loud_level(alert=True, agreed=flows.model_agrees, beyond_rate=pace >= factor)
    lasted, packets = batch.flows.duration[report], batch.flows.src_packets[report]
    what = f"sent {packets:,} short messages in {describe_duration(lasted)} over one connection"
    return _finding(flows, level, what)


def _may_hold_tries(batch: FeatureBatch) -> bool:
    if batch.peaks["packets"] < 2 * MIN_TRIES_PACKETS:
        return False
    ports = batch.flows.dst_port[batch.flows.dst_packets >= MIN_TRIES_PACKETS].tolist()
    return any(port == RTSP or PLAIN_WEB[port] or REPEATED_LOGIN[port] for port in set(ports))


def _pace_of_tries(batch: FeatureBatch) -> Array:
    """For a connection of small questions and small answers: its pace, with 1 for too fast."""
    flows, pace = batch.flows, np.zeros(len(batch.rows))
    rows = (np.minimum(flows.src_packets, flows.dst_packets) >= MIN_TRIES_PACKETS).nonzero()[0]
    if len(rows):
        ports, asked = flows.dst_port[rows], batch["src_packet_size"][rows]
        is_web = (PLAIN_WEB[ports] | (ports == RTSP)) & (asked >= MIN_REQUEST_BYTES)
        fits = (flows.protocol[rows] == TCP) & (is_web | REPEATED_LOGIN[ports])
        fits &= is_web | SHELL_LOGIN[ports] | (batch["named"][rows] == 0)  # or a mailbox's sync
        fits &= np.maximum(asked, batch["dst_packet_size"][rows]) <= MAX_TRY_BYTES
        fits &= batch.grown[PROGRESS.index("src_packets"), rows] > 0
        pace[rows] = fits * batch["src_packet_rate"][rows] / np.where(is_web, WEB_RATE, TYPED_RATE)
    return pace


def _finding(flows: RecentFlows, level: Level, what: str) -> Finding:
    addresses, (service,) = flows.addresses(), flows.services()
    peers, where = flows.peers(MAX_PEERS), describe_service(*service[1:])
    if len(addresses) > 1:
        reason = f"{what} to {len(addresses):,} hosts on {where}, as when guessing passwords"
        return Finding(Kind.GUESSING, level, reason, peers, None, (service,), flows)
    name = flows.name_of(addresses[0])
    reason = f"{what} to {describe_peer(addresses[0], name)} on {where}, as when guessing passwords"
    target = name or format_address(addresses[0])
    return Finding(Kind.GUESSING, level, reason, peers, target, flows.targets(addresses), flows)
