"""Runs the loud behaviours and the evidence of labels over each batch."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.addresses import format_address
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.behaviours.registry import LEARNED
from fogward_core.behaviours.suspects import DueSuspect, SuspectSchedule, Suspicion
from fogward_core.devices.hosts import RecordKey, host_key
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.response.escalation import (
    MAX_LIMIT_STRENGTH,
    MIN_LIMIT_STRENGTH,
    Escalation,
    Suspect,
)
from fogward_core.response.examination import Examiner
from fogward_core.response.extent import is_stopped
from fogward_core.response.reporter import Reporter
from fogward_core.response.responder import Responder
from fogward_core.response.sanction_table import Offender
from fogward_core.response.sanctions import Sanction, SanctionEvent

# By how much a host's suspect reports must grow before it is examined again.
_GROWTH_NEAR_A_FINDING, _GROWTH_OTHERWISE = 0.1, 1.0


class Monitor:
    """Examines the suspects of each batch, and has each finding reported or sanctioned.

    Sanctions wait in `events` until the node takes them.
    """

    def __init__(
        self,
        responder: Responder,
        site: Site,
        memory: FlowMemory,
        profiles: Profiles,
        reporter: Reporter,
    ) -> None:
        self.events: list[SanctionEvent] = []
        self._responder, self._table = responder, responder.table
        self._site, self._profiles, self._reporter = site, profiles, reporter
        self._examiner = Examiner(responder, site, memory, profiles)
        self._escalation = Escalation(responder, site)
        self._schedule = SuspectSchedule()
        self._loud: set[bytes] = set()  # the hosts that the latest batch showed to be so
        self._sanctioned = (-1, -1), 0.0, 0.0, set[bytes]()

    def watch(self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats) -> None:
        """Examines the suspects of a batch, in the order of its reports. `now` is for each row."""
        self._loud = set()
        due: Iterator[Any] = self._schedule.due(batch, self._responder.exemptions.cover)
        if np.count_nonzero(evidence):
            due = heapq.merge(due, self._flagged(batch, verdicts, evidence, now), key=itemgetter(0))
        for each in due:
            if isinstance(each, DueSuspect):
                self._examine(batch, now.item(each.row), *each)
            else:
                self._add_evidence(batch, *each)
        self._responder.unix_time = batch.unix_time.item(-1)

    def under_suspicion(self, batch: FeatureBatch, now: float) -> Mask:
        """Which senders are under a loud finding, have evidence against them, or are sanctioned."""
        least = self._responder.policy.alert_evidence
        keys = self._responder.cases.local_above(least, batch.traffic_time.item(-1))
        hosts = self._sanctioned_devices(now)
        if keys or self._loud:
            hosts = hosts.union(self._loud, self._hosts_of(keys))
        return _sent_by(batch, hosts)

    def under_alert(self, batch: FeatureBatch) -> Mask:
        """Which flows belong to an accused contact of a device that still has an open alert."""
        accused: Mask = self._profiles.contacts.rows["accused"][batch.contacts]
        if np.count_nonzero(accused):
            has_alert, hosts = self._responder.findings.has_alert, batch.hosts[accused].tolist()
            alerted = {each: has_alert(self._site.mac_of(each) or each) for each in set(hosts)}
            accused[accused.nonzero()] = list(map(alerted.get, hosts))
        return accused

    def under_sanction(self, batch: FeatureBatch) -> Mask:
        table, mac_of = self._table, self._site.mac_of
        has_records = table.records(local=True) or table.records(local=False)
        hosts = batch.senders.keys if has_records else ()
        sanctioned = {each for each in hosts if _sanction_of(table.get(mac_of(each) or each))}
        return _sent_by(batch, sanctioned)

    def _sanctioned_devices(self, now: float) -> set[bytes]:
        """Their host keys. They are found anew only when something has changed."""
        revisions = self._table.revision, self._site.revision
        as_of, since, until, hosts = self._sanctioned
        if revisions != as_of or not since <= now < until:
            ends = {
                key: each.ends for key, each in self._table.local_sanctions() if now < each.ends
            }
            hosts = set(self._hosts_of(ends))
            self._sanctioned = revisions, now, min(ends.values(), default=math.inf), hosts
        return hosts

    def _hosts_of(self, keys: Iterable[RecordKey]) -> Iterator[bytes]:
        return (each for key in keys for each in self._site.keys_of(host_key(key)))

    def _examine(
        self, batch: FeatureBatch, now: float, row: int, behaviour: Behaviour, suspicion: Suspicion
    ) -> None:
        host = batch.hosts.item(row)
        sanction = _sanction_of(self._record(self._site.mac_of(host) or host, batch, row, now))
        if sanction and self._is_stopped(batch, row, sanction):
            return suspicion.restart()
        suspect = self._examiner.suspect(batch, row, now)
        recent = self._examiner.recent_flows(batch, row, suspect, behaviour.kind, sanction)
        if recent is None:
            return suspicion.restart()
        if (finding := behaviour.examine(recent)) is None:
            is_near = behaviour.follows_bursts and suspicion.is_burst
            return suspicion.wait(_GROWTH_NEAR_A_FINDING if is_near else _GROWTH_OTHERWISE)
        if finding.level > Level.NOTE:
            self._loud.add(host)
        self._respond(suspect, finding, recent)
        if sanction is not _sanction_of(self._table.get(suspect.key)):
            return suspicion.restart()
        return suspicion.wait(_GROWTH_NEAR_A_FINDING)

    def _flagged(
        self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats
    ) -> Iterator[Any]:
        rows = (evidence > 0).nonzero()[0]
        rows = rows[~self._responder.exemptions.cover(batch.hosts[rows])] if len(rows) else rows
        limits = verdicts.strength.clip(MIN_LIMIT_STRENGTH, MAX_LIMIT_STRENGTH)
        columns = batch.hosts, batch.local, evidence, limits, batch.traffic_time, now
        return zip(rows.tolist(), *(column[rows].tolist() for column in columns), strict=True)

    def _add_evidence(
        self,
        batch: FeatureBatch,
        row: int,
        host: bytes,
        local: bool,
        amount: float,
        limit: float,
        time: float,
        now: float,
    ) -> None:
        """Counts a flow that labels have taught the model to flag."""
        key, policy = (local and self._site.mac_of(host)) or host, self._responder.policy
        offender = self._record(key, batch, row, now)
        sanction = _sanction_of(offender)
        if sanction and sanction.action is Action.BLOCK and self._is_stopped(batch, row, sanction):
            return
        case = self._responder.cases.add(key, local, amount, time)
        earned = policy.earned(case.evidence)
        if offender and sanction and sanction.action is Action.RATE_LIMIT:
            self._escalation.tighten(key, offender, limit)
        is_due = earned is Action.BLOCK if sanction else earned > Action.ALLOW
        is_alert_due = local and not case.is_alerted and case.evidence >= policy.alert_evidence
        if not (is_due or (is_alert_due and not sanction)):
            return
        suspect = self._examiner.suspect(batch, row, now)
        recent = self._examiner.recent_flows(batch, row, suspect, Kind.LEARNED, sanction)
        finding = recent and LEARNED.examine(recent)
        # Under a block, only the flows that get past it count, and they must be enough.
        is_blocked = sanction and sanction.action is Action.BLOCK
        least = policy.rate_limit_evidence if is_blocked else 1
        if not (recent and finding and finding.flows and len(finding.flows) >= least):
            case.evidence /= 2
            return
        case.is_alerted = True
        finding = replace(finding, level=Level.SANCTION) if is_due else finding
        before = len(self.events)
        self._respond(suspect, finding, recent, None if earned is Action.BLOCK else limit)
        if is_due and len(self.events) == before:  # the cap on blocks is reached
            case.evidence /= 2

    def _respond(
        self,
        suspect: Suspect,
        finding: Finding,
        recent: RecentFlows,
        limit: float | None = None,
    ) -> None:
        if (
            suspect.mac
            and finding.kind is not Kind.FORGERY
            and recent.batch["forged_source"][recent.report]
        ):
            source = format_address(recent.batch.flows.src[recent.report].tobytes())
            finding = replace(finding, reason=f"{finding.reason}, from the address {source}")
        if finding.level is Level.SANCTION:
            self.events += self._escalation.impose(suspect, finding, recent, limit)
        if suspect.profile and finding.flows and finding.level > Level.NOTE:
            began, services = finding.flows.start.min(), set(finding.flows.service.tolist())
            self._profiles.mark(suspect.profile.rows_begun(began, services), accused=True)
        self._reporter.report_loud(suspect, finding)

    def _is_stopped(self, batch: FeatureBatch, row: int, sanction: Sanction) -> bool:
        brokers = self._site.brokers if batch.local[row] else frozenset()
        return is_stopped(batch.flows, row, sanction, brokers)

    def _record(self, key: RecordKey, batch: FeatureBatch, row: int, now: float) -> Offender | None:
        """A host's record, once what has run out of it has ended."""
        if (offender := self._table.get(key)) and offender.due <= now:
            self._responder.unix_time = float(batch.unix_time[row]) - (now - offender.due)
            self.events += self._responder.expire(key, offender, now)
            return self._table.get(key)
        return offender


def _sent_by(batch: FeatureBatch, hosts: set[bytes]) -> Mask:
    if hosts.isdisjoint(batch.senders.keys):
        return np.zeros(len(batch.hosts), bool)
    return batch.senders.rows_where(hosts.__contains__)


def _sanction_of(offender: Offender | None) -> Sanction | None:
    return offender.sanction if offender else None
