"""Makes findings of what locks refuse, and tells locks which destinations are under others."""

from collections.abc import Sequence

import numpy as np

from fogward_core.base.kinds import Kind, Level
from fogward_core.base.text import counted
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.reasons import describe_service
from fogward_core.devices.hosts import HostIdentity, RecordKey
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.locks.coverage import has_destination
from fogward_core.locks.permits import Permit
from fogward_core.locks.refusals import Refusal
from fogward_core.response.finding_table import REMEMBERED_SECONDS, OpenFinding
from fogward_core.response.reporter import Reporter
from fogward_core.response.responder import Responder
from fogward_core.response.samples import MAX_LOOKUPS, Sample, calls_in

# Of one device. Further destinations share one finding, so that they crowd out no other kind.
MAX_OPEN = {Level.ALERT: 8, Level.NOTE: 4}
SAMPLED_CALLS = 32  # until the sampler next divides its room


class RefusalReporter:
    """A refused connection is an alert, and a look-up outside the profile is a note."""

    def __init__(self, responder: Responder, memory: FlowMemory, reporter: Reporter) -> None:
        self._responder, self._findings = responder, responder.findings
        self._memory, self._reporter = memory, reporter

    def accused(self, host: HostIdentity) -> list[str]:
        found = (each.notice for each in self._standing(host))
        return [e.destination for e in found if e.destination and e.kind is not Kind.REFUSED]

    def has_alert(self, key: RecordKey) -> bool:
        return self._findings.has_alert(key)

    def report(self, host: HostIdentity, refusal: Refusal, rows: Sequence[int]) -> None:
        level = Level.NOTE if refusal.lookup else Level.ALERT
        own = [each for each in self._standing(host) if each.notice.kind is Kind.REFUSED]
        is_known = any(
            e.notice.destination == refusal.destination and e.level >= level for e in own
        )
        alike = sum(each.level is level and self._findings.is_recent(each) for each in own)
        destination = refusal.destination if is_known or alike < MAX_OPEN[level] else None
        reason = _describe(refusal) + ("" if destination else ", among many other destinations")
        finding = Finding(Kind.REFUSED, level, reason, refusal.peers, destination)
        expected = self._responder.expected_of(host.address, Kind.REFUSED)
        if any(each.excuses(Kind.REFUSED, refusal.peers) for each in expected):
            return
        if not (listed := self._reporter.report(host.address, finding, refusal.last_seen)):
            return
        sample = listed.sample = listed.sample or Sample(room=SAMPLED_CALLS)
        if refusal.lookup:
            names = dict.fromkeys([*sample.lookups, refusal.destination])
            sample.lookups = tuple(names)[-MAX_LOOKUPS:]
        else:
            sample.total += len(rows)
            sample.add(calls_in(self._memory, np.array(rows[-sample.room :])).tobytes())

    def close(self, host: HostIdentity, remaining: Sequence[Refusal], allowed: Permit) -> None:
        left = {each.destination for each in remaining}
        for each in self._standing(host):
            destination = each.notice.destination
            is_meant = any(has_destination(allowed.destination, peer) for peer in each.peers)
            is_answered = (is_meant and destination not in left) if destination else not left
            if each.notice.kind is Kind.REFUSED and is_answered:
                each.excused = True
                self._findings.note_order()

    def _standing(self, host: HostIdentity) -> list[OpenFinding]:
        since = self._findings.now - REMEMBERED_SECONDS
        return [e for e in self._findings.remembered(host) if not e.excused and e.seen > since]


def _describe(refusal: Refusal) -> str:
    if refusal.lookup:
        return f"looked up {refusal.destination}, which is outside its locked profile"
    address, *name = refusal.peers
    where = f"{name[0]} ({address})" if name else address
    service = describe_service(refusal.protocol, refusal.port)
    tried = counted(refusal.times, "connection")
    return f"tried {tried} to {where} on {service}, which is outside its locked profile"
