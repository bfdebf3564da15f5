"""Evidence for `learned`: flows flagged because of labels add up for each host, and fade."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from math import exp

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import UDP, UNKNOWN, Phase
from fogward_core.base.growth import growth
from fogward_core.base.ports import DNS
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.host_slots import LOCAL_SLOTS, OUTSIDE_SLOTS
from fogward_core.features.pipeline import FeatureBatch

EVIDENCE_LIFETIME = 600.0  # seconds of traffic time, in which evidence fades to 1/e
FIRST_CLIENT_PORT = 10_000  # few services listen from here on
# Flows in 20 s. More weak verdicts on a device count for no more, and fewer on an outside host for
# nothing.
MAX_DEVICE_RATE, MIN_OUTSIDE_RATE = 10, 6
MIN_RETRY_GAP = 1.0  # seconds, of a device whose server on a common port is down
MIN_CONTENT_BYTES = 20_000  # in a reply: more than a handshake, a login form or an error


def new_evidence(batch: FeatureBatch, verdicts: Verdicts, taught: Mask, given: Array) -> Floats:
    """The evidence that each report adds against its source. `given` is each flow's so far.

    A flow counts once, for its verdict's strength, unless it has an ordinary explanation. A verdict
    short of block counts only where something bears it out: an outside host calls faster than
    a sensor or a monitor does, or a device leaves its profile for longer than a page takes to load.
    """
    is_weak = verdicts.action < Action.BLOCK.value
    rate = batch["connection_rate"]
    weak_share = np.where(
        batch.local, 1 / np.maximum(rate / MAX_DEVICE_RATE, 1), rate > MIN_OUTSIDE_RATE
    )
    counts = taught & batch.spoke & ~_is_ordinary(batch, is_weak)
    strength = verdicts.strength * counts * np.where(is_weak, weak_share, 1)
    strength = strength.astype(given.dtype)  # or rounding would pass for growth
    return growth(given, batch.rows, strength)


def _is_ordinary(batch: FeatureBatch, is_weak: Mask) -> Mask:
    flows = batch.flows
    is_usual = batch.as_usual & (is_weak | (batch["peer_trust"] == 0))
    is_retry = batch.local & (batch["beat"] >= MIN_RETRY_GAP) & (batch["regularity"] > 0)
    is_retry = (is_retry & (batch["odd_port"] == 0)) | batch.has_worked | is_weak
    # A lone datagram to a client's port is hole punching, a traceroute or a discovery's answer.
    is_stray = (flows.protocol == UDP) & (flows.dst_port >= FIRST_CLIENT_PORT)
    is_stray &= (batch["repeats"] < 2) & (flows.src_port != DNS)
    # An outside host has no profile. A visitor shows by what it fetches, which counters must tell.
    may_visit = np.maximum(flows.dst_bytes, batch["host_received_per_flow"]) >= MIN_CONTENT_BYTES
    may_visit |= (flows.src_packets == UNKNOWN) & (flows.phase != Phase.END.value)
    is_ordinary: Mask = is_usual | (~batch.answered & (is_retry | is_stray))
    return is_ordinary | (~batch.local & may_visit)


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
        if not self._local:
            return []
        newest = reversed(self._local.items())
        recent = takewhile(lambda each: each[1].updated > time - 10 * EVIDENCE_LIFETIME, newest)
        return [key for key, case in recent if case.evidence_at(time) >= evidence]

    def rename(self, old: RecordKey, new: RecordKey) -> None:
        if case := self._local.pop(old, None):
            self._local.setdefault(new, case)

    def close(self, host: RecordKey) -> None:
        self._local.pop(host, None)
        self._outside.pop(host, None)
