"""Evidence is what flagged flows count for. It adds up for each host, and fades with time."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from math import exp

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import SYN, TCP, UDP
from fogward_core.base.verdicts import Verdicts
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.context import PROGRESS
from fogward_core.features.host_slots import LOCAL_SLOTS, OUTSIDE_SLOTS
from fogward_core.features.pipeline import FeatureBatch

EVIDENCE_LIFETIME = 600.0  # seconds of traffic time, in which evidence fades to 1/e
FLOOD_PACKETS_WORTH_A_FLOW = 200
SYNS_WORTH_A_FLOW = 20  # from changing ports, each would be a flow
FLOOD_PACKET_RATE = 1000
MAX_VIDEO_PACKET_RATE = 3000  # packets a second, about 30 Mbit/s


def new_evidence(batch: FeatureBatch, verdicts: Verdicts, given: Array) -> Floats:
    """The evidence that each report adds against its source.

    `given` is what each flow has added so far.

    A flow counts once, for its verdict's strength: one wrong verdict on a big upload must not
    sanction its host. But a flood can be a single flow, so packets at a flood's rate count for as
    long as they come.
    """
    flows, by_flow = batch.flows, batch.by_flow
    strength = verdicts.strength.astype(given.dtype)  # or rounding would pass for growth
    once = by_flow.ungroup(by_flow.growth(given, by_flow.group(strength)))

    packets, seconds = (batch.grown[PROGRESS.index(n)] for n in ("src_packets", "duration"))
    connected = (flows.protocol == TCP) & (flows.handshake == 1)
    could_be_video = (flows.protocol == UDP) & (flows.dst_packets > 0)
    flood_rate = np.where(could_be_video, MAX_VIDEO_PACKET_RATE, FLOOD_PACKET_RATE)
    flooding = ~connected & (packets >= flood_rate * np.maximum(seconds, 1))
    # An answer to a request that nobody saw may be forged, or meant for a forged sender.
    spoke = (flows.src_packets > 0) | (flows.dst_packets <= 0)
    bare_syn = (flows.protocol == TCP) & (flows.tcp_flags == SYN)
    worth_a_flow = np.where(bare_syn, SYNS_WORTH_A_FLOW, FLOOD_PACKETS_WORTH_A_FLOW)
    flood = flooding * verdicts.strength * packets / worth_a_flow
    evidence: Floats = np.maximum(once, flood) * spoke
    return evidence


@dataclass(slots=True)
class HostEvidence:
    """The fading sum of the evidence against one host. Times are traffic time."""

    since: float
    updated: float
    evidence: float = 0.0
    flows: int = 0
    handshakes: int = 0

    def evidence_at(self, time: float) -> float:
        return self.evidence * exp(min(self.updated - time, 0) / EVIDENCE_LIFETIME)


class EvidenceTable:
    """The evidence against each host, in bounded room. No sender can evict a local device's."""

    def __init__(self, site: Site) -> None:
        self._sender_of = partial(sender_of, site=site)
        self._local: OrderedDict[RecordKey, HostEvidence] = OrderedDict()
        self._outside: OrderedDict[RecordKey, HostEvidence] = OrderedDict()

    def add(self, host: RecordKey, local: bool, evidence: float, time: float) -> HostEvidence:
        cases, room = (self._local, LOCAL_SLOTS) if local else (self._outside, OUTSIDE_SLOTS)
        case = cases.get(host)
        left = case.evidence_at(time) if case else 0.0
        if case is None or left < 0.5:
            case = cases[host] = HostEvidence(since=time, updated=time)
            cases.move_to_end(host)
            if len(cases) > room and local:
                for each in entries_to_evict([*reversed(cases)], self._sender_of, room // 4):
                    del cases[each]
            elif len(cases) > room:
                cases.popitem(last=False)
        case.evidence, case.updated = left + evidence, time
        cases.move_to_end(host)
        return case

    def get(self, host: RecordKey) -> HostEvidence | None:
        return self._local.get(host) or self._outside.get(host)

    def rename(self, old: RecordKey, new: RecordKey) -> None:
        if case := self._local.pop(old, None):
            self._local.setdefault(new, case)

    def close(self, host: RecordKey) -> None:
        self._local.pop(host, None)
        self._outside.pop(host, None)
