"""Evidence for `learned`: flows flagged because of labels add up for each host, and fade."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cache, partial
from itertools import takewhile
from math import exp

import numpy as np

from fogward_core.arrays import Floats, Ints, Mask
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import UDP
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.host_slots import LOCAL_SLOTS, OUTSIDE_SLOTS
from fogward_core.features.pipeline import FeatureBatch

EVIDENCE_LIFETIME = 600.0  # seconds of traffic time, in which evidence fades to 1/e
FIRST_CLIENT_PORT = 10_000  # few services listen from here on
# Other hosts' evidence at one service in so many seconds, from which it is under attack.
ATTACKED_FROM, ATTACKED_SECONDS = 30.0, 60.0


def new_evidence(
    batch: FeatureBatch, verdicts: Verdicts, taught: Mask, memory: FlowMemory
) -> Floats:
    """The evidence that each report adds against its source.

    A flow counts once, for its verdict's strength. A verdict short of block counts only where
    something bears it out: a device leaves its profile, or an outside host joins an attack.

    Some failures are no calls of their own, and do not count: a retry of a server that has worked,
    and a lone datagram to a client's port, as in hole punching or an answer to a discovery.
    """
    is_weak = verdicts.action < Action.BLOCK.value
    is_usual = batch.as_usual & (is_weak | (batch["peer_trust"] == 0))
    is_stray = (batch.flows.protocol == UDP) & (batch.flows.dst_port >= FIRST_CLIENT_PORT)
    is_stray &= ~batch.answered & (batch["repeats"] < 2)
    is_retry = ~batch.answered & batch.has_worked
    counts = taught & batch.spoke & ~is_usual & ~is_retry & ~is_stray
    unsure = np.flatnonzero(counts & is_weak & ~batch.local)
    counts[unsure] = _join_an_attack(batch, unsure, memory)
    given = memory.evidence_given
    strength = (verdicts.strength * counts).astype(given.dtype)  # or rounding would pass for growth
    return batch.by_flow.ungroup(batch.by_flow.growth(given, batch.by_flow.group(strength)))


def _join_an_attack(batch: FeatureBatch, rows: Ints, memory: FlowMemory) -> list[bool]:
    """For each of these reports, whether other outside hosts are attacking the service it calls."""
    if not len(rows):
        return []
    flows, since = batch.flows[rows], batch.flows.observed[rows[0]] - ATTACKED_SECONDS
    hostile = memory.outside_evidence_since(float(since))
    dst, port, host = memory.dst[hostile], memory.dst_port[hostile], memory.host[hostile]

    @cache
    def joins(its_dst: bytes, its_port: int, its_host: bytes) -> bool:
        others = (port == its_port) & (dst == np.void(its_dst)) & (host != np.void(its_host))
        return bool(memory.evidence_given[hostile[others]].sum() >= ATTACKED_FROM)

    return list(map(joins, flows.dst.tolist(), flows.dst_port.tolist(), batch.hosts[rows].tolist()))


@dataclass(slots=True)
class HostEvidence:
    """The fading sum of the evidence against one host. Times are traffic time."""

    updated: float
    evidence: float = 0.0
    is_alerted: bool = False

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
            case = cases[host] = HostEvidence(time)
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

    def local_above(self, evidence: float, time: float) -> list[RecordKey]:
        """The devices with at least this much. Evidence older than ten lifetimes is gone."""
        newest = reversed(self._local.items())
        recent = takewhile(lambda each: each[1].updated > time - 10 * EVIDENCE_LIFETIME, newest)
        return [key for key, case in recent if case.evidence_at(time) >= evidence]

    def rename(self, old: RecordKey, new: RecordKey) -> None:
        if case := self._local.pop(old, None):
            self._local.setdefault(new, case)

    def close(self, host: RecordKey) -> None:
        self._local.pop(host, None)
        self._outside.pop(host, None)
