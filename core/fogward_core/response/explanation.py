"""What a node holds against a host, in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.base.addresses import format_address
from fogward_core.base.hashing import service_keys
from fogward_core.base.text import byte_size, counted
from fogward_core.behaviours.reasons import describe_duration, describe_service
from fogward_core.detectors.protocols import Detector, Influence, ReportsBelief, ReportsInfluences
from fogward_core.features.context import CONTEXT, LONG_WINDOW, PROGRESS, SHORT_WINDOW
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.scaling import scale
from fogward_core.response.sanctions import ActiveSanction

MIN_SHARE = 0.1  # of an influence that is worth naming
_MIN_REMEMBERED_SHARE = 0.5
_DIRECTIONS = "to_group", "to_local"


@dataclass(frozen=True, slots=True)
class Observation:
    """One thing that a host has done, as a sentence."""

    sentence: str
    share: float | None  # of what made the flow look hostile; None if the detector cannot say


@dataclass(frozen=True, slots=True)
class Explanation:
    """All that `fogward explain` says about one host."""

    host: str
    mac: str | None
    local: bool
    exemption: str | None  # why it is never sanctioned
    standing: ActiveSanction | None
    offences: int  # sanctions served in full
    evidence: float
    flows: int  # that the node remembers
    flagged: int  # of those
    behaviour: list[Observation]  # as of its latest flagged flow, or else its latest flow
    influences: list[Influence]  # on the model's view of that flow


# A device that has made one small call. An aspect counts by how far it goes beyond that.
_BASELINE = {"src_bytes": 500, "bytes": 1500, "packets": 12, "src_packet_rate": 6}
_BASELINE |= dict.fromkeys(("host_sent", "repeats_sent"), 500)
_BASELINE |= dict.fromkeys(("connection_rate", "host_flows_a_while", "host_flows", "host_ports"), 1)
_BASELINE |= dict.fromkeys(("host_peers", "host_peers_now", "peer_flows", "port_flows"), 1)
_BASELINE |= dict.fromkeys(("repeats", "repeats_now"), 1)


class _Aspect(NamedTuple):
    measure: str  # the column that is held against the host's habit
    shown_from: float
    sentence: str
    columns: str  # all that it accounts for


_ASPECTS = (
    _Aspect(
        "host_flows",
        0,
        "Opened {flows} in 10 minutes, {connection_rate:,.0f} in the last 20 s",
        "connection_rate host_flows_a_while host_flows excess_flows",
    ),
    _Aspect(
        "host_failed",
        2,
        "Got no answer or a refusal {failures}",
        "syn_ratio error_rate unanswered host_failed host_failed_now repeats_failed",
    ),
    _Aspect(
        "host_peers",
        2,
        "Contacted {hosts}, {host_neighbours:,.0f} of them local",
        "host_peers host_peers_now host_neighbours host_flows_to_neighbours",
    ),
    _Aspect("host_ports", 5, "Tried {ports}", "host_ports port_entropy"),
    _Aspect(
        "peer_flows",
        2,
        "Called {peer} {often}{rhythm}",
        "repeats repeats_now peer_flows excess_to_peer regularity new_peer",
    ),
    _Aspect("port_flows", 2, "Used {port} {port_often}", "port_flows excess_to_port new_port"),
    _Aspect("host_open", 2, "Kept {connections} open on average", "host_open repeats_open"),
    _Aspect(
        "host_sent",
        1,
        "Sent {sent}{pace}",
        "host_sent repeats_sent excess_sent src_bytes src_packet_rate packets bytes",
    ),
)


def explain_flow(
    memory: FlowMemory, latest: Ints, usual: Mapping[str, Floats], detector: Detector
) -> tuple[list[Observation], list[Influence]]:
    """The behaviour and the influences behind the one flow in `latest`, if there is one.

    The counts are of the host's remembered flows in the ten minutes up to that one.
    """
    if not len(latest):
        return [], []
    (row,), (context,) = latest, memory.context[latest]
    features, seen = scale(context), dict(zip(CONTEXT, context.tolist(), strict=True))
    seen |= _true_counts(memory, row, seen)
    regular, fast = seen["regularity"] > 0.5 and seen["beat"] >= 1, seen["src_packet_rate"] >= 100
    phrases = {
        "peer": format_address(memory.dst[row].tobytes()),
        "port": describe_service(memory.protocol[row], memory.dst_port[row]),
        "flows": counted(seen["host_flows"], "flow"),
        "hosts": counted(seen["host_peers"], "host"),
        "ports": counted(seen["host_ports"], "port"),
        "connections": counted(seen["host_open"], "connection"),
        "failures": _times(seen["host_failed"]),
        "often": _times(seen["peer_flows"]),
        "port_often": _times(seen["port_flows"]),
        "rhythm": f", about every {describe_duration(seen['beat'])}" if regular else "",
        "sent": byte_size(seen["host_sent"]),
        "pace": f", at {seen['src_packet_rate']:,.0f} packets a second in one flow" if fast else "",
    }
    aspects = [each for each in _ASPECTS if seen[each.measure] >= each.shown_from]
    shares: list[float | None] = [None] * len(aspects)
    influences = []
    if isinstance(detector, ReportsInfluences):
        influences = [each for each in detector.influences(features) if each.share >= MIN_SHARE]
    if isinstance(detector, ReportsBelief) and memory.verdicts.action[row]:
        shares = _shares(aspects, features, detector).tolist()
    behaviour = [
        Observation(aspect.sentence.format(**seen, **phrases) + _usually(aspect, usual), share)
        for aspect, share in zip(aspects, shares, strict=True)
    ]
    return sorted(behaviour, key=lambda each: -(each.share or 0)), influences


def _true_counts(memory: FlowMemory, row: int, fading: dict[str, float]) -> dict[str, float]:
    """What the features only estimate. Where memory has lost flows, the estimate is greater."""
    until = float(memory.observed[row])
    rows = memory.rows_of([memory.host[row].tobytes()])
    is_recent = (memory.observed[rows] >= until - LONG_WINDOW) & (memory.start[rows] <= until)
    rows = rows[is_recent | (rows == row)]
    to_group, to_local = (memory.context.column(rows, CONTEXT.index(n)) > 0 for n in _DIRECTIONS)
    dst, services = memory.dst[rows], service_keys(memory.protocol[rows], memory.dst_port[rows])
    failed = (memory.progress[rows, PROGRESS.index("answered")] == 0) & ~to_group
    flows = {
        "host_flows": len(rows),
        "connection_rate": (memory.start[rows] >= until - SHORT_WINDOW).sum(),
        "host_failed": failed.sum(),
        "peer_flows": (dst == memory.dst[row]).sum(),
        "port_flows": (services == services[rows == row]).sum(),
    }
    is_whole = len(rows) >= fading["host_flows"] * _MIN_REMEMBERED_SHARE
    return {name: n if is_whole else max(n, fading[name]) for name, n in flows.items()} | {
        "host_peers": len(set(dst.tolist())),
        "host_neighbours": len(set(dst[to_local & ~to_group].tolist())),
        "host_ports": len(set(services.tolist())),
    }


def _shares(aspects: list[_Aspect], features: Floats, detector: ReportsBelief) -> Floats:
    """Shapley values: what each aspect adds to the belief, over every order of adding them."""
    count = len(aspects)
    present: Array = np.arange(2**count)[:, None] >> np.arange(count) & 1
    calm = scale(np.array([_BASELINE.get(name, 0) for name in CONTEXT]))
    variants = np.tile(features, (2**count, 1))
    for number, aspect in enumerate(aspects):
        for column in aspect.columns.split():
            at = CONTEXT.index(column)
            variants[present[:, number] == 0, at] = min(features[at], calm[at])
    belief, sizes = detector.belief(variants).clip(0, 1), present.sum(axis=1)
    gains = np.empty(count)
    for number in range(count):
        without = np.flatnonzero(present[:, number] == 0)
        added = belief[without + 2**number] - belief[without]
        gains[number] = (np.bincount(sizes[without], added) / np.bincount(sizes[without])).mean()
    gains = gains.clip(0)
    return gains / (gains.sum() or 1)


def _usually(aspect: _Aspect, usual: Mapping[str, Floats]) -> str:
    if not usual["acquaintance"][0]:
        return ""
    peak = float(usual[aspect.measure][0])
    if aspect.measure in ("peer_flows", "port_flows") and not peak:
        return "; usually never"
    amount = byte_size(peak) if aspect.measure == "host_sent" else f"{peak:,.0f}"
    return f"; usually at most {amount}"


def _times(count: float) -> str:
    return "once" if count < 1.5 else f"{count:,.0f} times"
