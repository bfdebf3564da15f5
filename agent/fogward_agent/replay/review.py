"""A replayed node that keeps what it found, for somebody to look through afterwards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from fogward_agent.replay.decisions import ReplayDecision
from fogward_agent.replay.node import ReplayNode, ReplayStep
from fogward_agent.replay.traffic import CaptureTraffic
from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import FlowBatch
from fogward_core.base.kinds import Kind
from fogward_core.base.names import NameRecord
from fogward_core.base.notices import Notice
from fogward_core.detectors.protocols import Detector
from fogward_core.devices.hosts import RecordKey, identify
from fogward_core.devices.inventory import MAX_DEVICES
from fogward_core.devices.site import Site
from fogward_core.response.explanation import Explanation
from fogward_core.response.samples import FindingEvidence
from fogward_core.response.sanctions import ActiveSanction, Sanction

MAX_KEPT = 1024  # alerts, and as many sanctions: of local devices, and again of outside hosts
# The node's clock believes a leap once another record agrees, which the last one cannot wait for.
MAX_LAST_SILENCE = 86_400.0

_Topic = tuple[Kind | None, str | None]  # a finding's kind and destination


class KeptAlert(NamedTuple):
    """An alert, or what earned a sanction, with its evidence as it was then."""

    notice: Notice
    evidence: FindingEvidence | None


class ReviewNode(ReplayNode):
    """A replayed node that answers for the whole capture, and decides just as any other.

    A live node closes a finding after a day, and drops an outside host's evidence with its
    sanction. Here no finding closes, and each alert is also copied as it comes, in case the node
    replaces it. Each host's gravest sanction is kept after it has ended.
    """

    def __init__(self, detector: Detector, site: Site) -> None:
        super().__init__(detector, site)
        self.responder.findings.lists_all = True
        self.inventory.traffic = CaptureTraffic(MAX_DEVICES)
        self.end = 0.0  # of the capture, in Unix seconds
        sides = True, False  # local or not, so that the internet's scanners crowd out no device
        self._alerts = {e: LRUCache[tuple[RecordKey, _Topic], KeptAlert](MAX_KEPT) for e in sides}
        self._sanctions = {each: LRUCache[RecordKey, Sanction](MAX_KEPT) for each in sides}

    def play(self, batches: Iterable[FlowBatch | list[NameRecord]]) -> Iterator[ReplayStep]:
        for step in super().play(batches):
            stamps = step.flows.observed
            dates = np.where(stamps <= step.at + MAX_LAST_SILENCE, stamps, step.at)
            self.end = max([dates.max(initial=self.end), *(each.at for each in step.decisions)])
            for decision in step.decisions:
                self._keep(decision)
            yield step

    def findings(self, host: str | None = None) -> list[Notice]:
        """All that was found about a host, or about every local device. The newest come first."""
        found = defaultdict[RecordKey, dict[_Topic, Notice]](dict)
        for each in (*(kept.notice for kept in self._kept_alerts(host)), *super().findings(host)):
            held, topic = found[self._key_of(each)], (each.kind, each.destination)
            if each.event == "alert" or topic not in held:
                held[topic] = each
        return sorted((e for held in found.values() for e in held.values()), key=lambda e: -e.at)

    def evidence(self, host: str) -> list[FindingEvidence]:
        kept = filter(None, (each.evidence for each in self._kept_alerts(host)))
        return list({(e.kind, e.destination): e for e in (*kept, *super().evidence(host))}.values())

    def sanctions(self) -> list[ActiveSanction]:
        """Each host's gravest sanction, the first among equals. Most have long ended."""
        gravest: dict[RecordKey, ActiveSanction] = {}
        for local, kept in self._sanctions.items():
            for each in sorted(kept.values(), key=_gravity):
                left = each.at + each.seconds - self.end
                gravest[self._key_of(each)] = ActiveSanction(each, left, local)
        return list(gravest.values())

    def explain(self, host: str, now: float) -> Explanation:
        key = identify(host, self.site).key
        its = (each for each in self.sanctions() if self._key_of(each.sanction) == key)
        return replace(super().explain(host, now), standing=next(its, None))

    def _keep(self, decision: ReplayDecision) -> None:
        suspect, finding = decision.suspect, decision.finding
        if not suspect or decision.response == "note":
            return
        evidence = self.evidence_for(decision)
        if isinstance(finding, Sanction):
            sanctions = self._sanctions[suspect.local]
            sanctions[suspect.key] = max(sanctions.get(suspect.key, finding), finding, key=_gravity)
            about = finding.mac, finding.kind, finding.peers, evidence and evidence.destination
            finding = Notice("alert", finding.host, finding.at, finding.reason, *about)
        key = suspect.key, (finding.kind, finding.destination)
        self._alerts[suspect.local].setdefault(key, KeptAlert(finding, evidence))

    def _kept_alerts(self, host: str | None) -> list[KeptAlert]:
        if host is None:
            return list(self._alerts[True].values())
        identity = identify(host, self.site)
        kept = self._alerts[identity.local].values()
        return [each for each in kept if self._key_of(each.notice) == identity.key]

    def _key_of(self, finding: Notice | Sanction) -> RecordKey:
        """Its host's key now, as the MAC may have become known since."""
        if finding.mac:
            return self.site.bindings.device_of(finding.mac)
        address = pack_address((finding.host or "").partition("/")[0])
        return self.site.mac_of(address) or address


def _gravity(sanction: Sanction) -> tuple[int, bool, float, float]:
    return sanction.action, sanction.is_whole_block, sanction.seconds, -sanction.at
