"""Runs the behaviours over the traffic, and responds to each finding at its level."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, filterfalse, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.addresses import (
    GROUP_RANGES,
    Networks,
    format_address,
    is_ipv4_address,
    packed_column,
)
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.macs import device_key
from fogward_core.base.names import NameRecord
from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding
from fogward_core.behaviours.recent_flows import WINDOW, RecentFlows
from fogward_core.behaviours.registry import LEARNED
from fogward_core.behaviours.review import QuietFinding, review
from fogward_core.behaviours.suspects import DueSuspect, SuspectSchedule, Suspicion
from fogward_core.devices.hosts import RecordKey, identify, name_of_device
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
from fogward_core.response.expectations import Expectation
from fogward_core.response.extent import are_stopped, follow_names, is_stopped
from fogward_core.response.responder import Responder
from fogward_core.response.sanction_table import Offender
from fogward_core.response.sanctions import Sanction, SanctionEvent

# By how much a host's suspect reports must grow before it is examined again.
_GROWTH_NEAR_A_FINDING, _GROWTH_OTHERWISE = 0.25, 1.0
_GROUPS = Networks(GROUP_RANGES)


class Monitor:
    """Joins the behaviours to the response: a note, an alert or a sanction for each finding.

    What it decides waits in `events` and `notices` until the node takes it.
    """

    def __init__(
        self, responder: Responder, site: Site, memory: FlowMemory, profiles: Profiles
    ) -> None:
        self.events: list[SanctionEvent] = []
        self.notices: list[Notice] = []
        self._responder, self._table = responder, responder.table
        self._site, self._memory, self._profiles = site, memory, profiles
        self._escalation = Escalation(responder, site)
        self._schedule = SuspectSchedule()
        self._loud: set[bytes] = set()  # the hosts that the latest batch showed to be so

    def watch(self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats) -> None:
        """Examines the suspects of a batch, in the order of its reports. `now` is for each row."""
        self._loud = set()
        flagged = self._flagged(batch, verdicts, evidence, now)
        suspects = self._schedule.due(batch, self._responder.exemptions.cover)
        for each in heapq.merge(suspects, flagged, key=itemgetter(0)):
            if isinstance(each, DueSuspect):
                self._examine(batch, float(now[each.row]), *each)
            else:
                self._add_evidence(batch, *each)
        self._responder.unix_time = float(batch.unix_time[-1])

    def review_period(self) -> None:
        """Runs the quiet behaviours over the period that has ended, if one has."""
        period, self._profiles.closed = self._profiles.closed, None
        if period and (found := list(review(period, self._profiles))):
            exempt = self._responder.exemptions.cover(packed_column(f.profile.host for f in found))
            found = sorted(filterfalse(self._is_expected, compress(found, ~exempt)), key=_alike)
            for _, alike in groupby(found, _alike):
                self._report_together(list(alike), period.at)

    def follow_names(self, names: Sequence[NameRecord]) -> None:
        """Lets a sanctioned device reach the domains that it keeps at their new addresses.

        Only the site's own resolvers are believed, or the device could choose the answers.
        """
        for key, offender in self._table.local_sanctions():
            profile = self._profiles.of(_host_key(key))
            if not (profile and offender.sanction and offender.sanction.keeps):
                continue
            own = set(self._site.keys_of(profile.host))
            answers = (each for each in names if each.device in own and each.resolver)
            trusted = (each for each in answers if self._is_trusted(each.resolver or b""))
            if (moved := follow_names(offender.sanction, profile, trusted)) != offender.sanction:
                self._table.put(key, replace(offender, sanction=moved))

    def under_suspicion(self, batch: FeatureBatch, now: float) -> Mask:
        """Which senders are under a loud finding, have evidence against them, or are sanctioned."""
        least = self._responder.policy.alert_evidence
        keys = self._responder.cases.local_above(least, float(batch.traffic_time[-1]))
        keys += [key for key, each in self._table.local_sanctions() if now < each.ends]
        hosts = {
            *self._loud,
            *(each for key in keys for each in self._site.keys_of(_host_key(key))),
        }
        return batch.sources_where(hosts.__contains__) if hosts else np.zeros(len(batch.rows), bool)

    def under_sanction(self, batch: FeatureBatch) -> Mask:
        def sanctioned(host: bytes) -> bool:
            offender = self._table.get(self._site.mac_of(host) or host)
            return bool(offender and offender.sanction)

        return batch.sources_where(sanctioned)

    def _examine(
        self, batch: FeatureBatch, now: float, row: int, behaviour: Behaviour, suspicion: Suspicion
    ) -> None:
        suspicion.wait(_GROWTH_OTHERWISE)
        host = batch.hosts[row].tobytes()
        sanction = _sanction_of(self._record(self._site.mac_of(host) or host, batch, row, now))
        if sanction and is_stopped(batch.flows, row, sanction):
            suspicion.wait(_GROWTH_NEAR_A_FINDING)
            return
        suspect = self._suspect(batch, row, now)
        recent = self._recent(batch, row, suspect, behaviour.kind, sanction)
        if recent is None or (finding := behaviour.examine(recent)) is None:
            return
        suspicion.wait(_GROWTH_NEAR_A_FINDING)
        if finding.level > Level.NOTE:
            self._loud.add(host)
        before = len(self.events)
        self._respond(suspect, finding, recent, float(batch.traffic_time[row]))
        if len(self.events) > before:
            suspicion.restart()
        elif finding.level is Level.SANCTION:
            suspicion.wait(_GROWTH_OTHERWISE)

    def _flagged(
        self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats
    ) -> Iterator[Any]:
        rows = np.flatnonzero(evidence > 0)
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
        if sanction and sanction.action is Action.BLOCK and is_stopped(batch.flows, row, sanction):
            return
        case = self._responder.cases.add(key, local, amount, time)
        earned = policy.earned(case.evidence)
        if offender and sanction and sanction.action is Action.RATE_LIMIT:
            self._escalation.tighten(key, offender, limit)
        is_due = earned is Action.BLOCK if sanction else earned > Action.ALLOW
        is_alert_due = local and not case.is_alerted and case.evidence >= policy.alert_evidence
        if not (is_due or (is_alert_due and not sanction)):
            return
        suspect = self._suspect(batch, row, now)
        recent = self._recent(batch, row, suspect, Kind.LEARNED, sanction)
        finding = recent and LEARNED.examine(recent.where(~self._on_lifelines(recent)))
        # Under a block, only the flows that get past it count, and they must be enough.
        is_blocked = sanction and sanction.action is Action.BLOCK
        least = policy.rate_limit_evidence if is_blocked else 1
        if not (recent and finding and finding.flows and len(finding.flows) >= least):
            case.evidence /= 2
            return
        case.is_alerted = True
        finding = replace(finding, level=Level.SANCTION) if is_due else finding
        before = len(self.events)
        self._respond(suspect, finding, recent, time, None if earned is Action.BLOCK else limit)
        if is_due and len(self.events) == before:  # the cap on blocks is reached
            case.evidence /= 2

    def _respond(
        self,
        suspect: Suspect,
        finding: Finding,
        recent: RecentFlows,
        time: float,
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
        if suspect.local:  # the internet tries every address all day, which is no news
            self._report(suspect.key, suspect.name, finding, suspect.at, time)

    def _report(self, key: RecordKey, name: str, finding: Finding, at: float, time: float) -> None:
        mac = key if isinstance(key, str) else None
        about = finding.kind, finding.peers, finding.destination
        notice = Notice("note", name, at, finding.reason, mac, *about)
        if finding.level > Level.NOTE:
            notice = replace(notice, event="alert")
        if self._responder.findings.add(key, finding, notice, time):
            self.notices.append(notice)

    def _is_expected(self, found: QuietFinding) -> bool:
        """Whether an exception covers a finding. Its contact then joins the profile."""
        profile, row, finding = found
        expected = self._expectations(profile.host, finding.kind)
        if any(each.excuses(finding.kind, finding.peers) for each in expected):
            self._profiles.accept(row)
            return True
        return False

    def _report_together(self, found: list[QuietFinding], at: float) -> None:
        """Findings of one device, kind and level. The first names them all."""
        profile, _, first = found[0]
        findings = [each.finding for each in found]
        if len(found) > 1:
            peers = tuple(dict.fromkeys(peer for each in findings for peer in each.peers))
            reason = f"{first.reason}; the same goes for {len(found) - 1} more"
            findings[0] = replace(first, reason=reason, peers=peers[:MAX_PEERS])
        mac = self._site.mac_of(profile.host)
        name = name_of_device(mac, self._site) if mac else format_address(profile.host)
        for finding in findings:
            self._report(mac or profile.host, name, finding, at, self._profiles.time)
        if first.level > Level.NOTE:
            self._profiles.mark([each.row for each in found], accused=True)

    def _record(self, key: RecordKey, batch: FeatureBatch, row: int, now: float) -> Offender | None:
        """A host's record, once what has run out of it has ended."""
        if (offender := self._table.get(key)) and offender.due <= now:
            self._responder.unix_time = float(batch.unix_time[row]) - (now - offender.due)
            self.events += self._responder.expire(key, offender, now)
            return self._table.get(key)
        return offender

    def _suspect(self, batch: FeatureBatch, row: int, now: float) -> Suspect:
        host, local, site = batch.hosts[row].tobytes(), bool(batch.local[row]), self._site
        if mac := site.mac_of(host) if local else None:
            name = name_of_device(mac, site, batch.flows.src[row].tobytes())
        else:
            name = format_address(host)
            name = name if local or is_ipv4_address(host) else identify(name, site).host
        profile = self._profiles.of(host) if local else None
        return Suspect(mac or host, name, mac, local, profile, float(batch.unix_time[row]), now)

    def _recent(
        self, batch: FeatureBatch, row: int, suspect: Suspect, kind: Kind, sanction: Sanction | None
    ) -> RecentFlows | None:
        """The host's flows that count towards a kind, or None if it is expected of this report.

        Those are left out that a sanction has answered for, or stops now.
        """
        name_of = suspect.profile.names.domains.get if suspect.profile else _no_name
        expected = self._expectations(batch.hosts[row].tobytes(), kind)

        def is_expected(address: bytes) -> bool:
            names = filter(None, (format_address(address), name_of(address)))
            return any(each.covers(name) for name in names for each in expected)

        if expected and is_expected(batch.flows.dst[row].tobytes()):
            return None
        until = float(batch.flows.observed[row])
        rows = self._memory.rows_between(int(batch.slots[row]), until - WINDOW, until)
        recent = RecentFlows(self._memory, rows, batch, row, name_of)
        counts = np.ones(len(rows), bool)
        if (lifted := self._responder.lifted_at.get(suspect.key, np.inf)) <= batch.unix_time[-1]:
            counts &= recent.start >= min(lifted, until)
        if sanction:
            counts &= ~are_stopped(recent, sanction)
        if expected:
            excused = set(filter(is_expected, recent.addresses()))
            counts &= np.array([each not in excused for each in recent.dst.tolist()], bool)
        return recent if counts.all() else recent.where(counts)

    def _expectations(self, host: bytes, kind: Kind) -> list[Expectation]:
        if not self._responder.expectations:
            return []
        addresses = map(format_address, self._site.keys_of(host))
        network = f"{format_address(host)}/64"  # the name of an outside IPv6 host
        return self._responder.expectations.of([self._site.mac_of(host), network, *addresses], kind)

    def _is_trusted(self, resolver: bytes) -> bool:
        """A group is exempt too, but any device may answer for it."""
        return self._site.is_exempt(resolver) and resolver not in _GROUPS

    def _on_lifelines(self, flows: RecentFlows) -> Mask:
        """No sanction would stop these, such as a sensor's retries while the broker is down."""
        if not self._site.lifelines:
            return np.zeros(len(flows), bool)
        services = zip(flows.dst.tolist(), flows.port.tolist(), strict=True)
        return np.fromiter((each in self._site.lifelines for each in services), bool, len(flows))


def _host_key(key: RecordKey) -> bytes:
    return device_key(key) if isinstance(key, str) else key


def _alike(found: QuietFinding) -> tuple[bytes, int, str]:
    return found.profile.host, -found.finding.level, found.finding.kind


def _sanction_of(offender: Offender | None) -> Sanction | None:
    return offender.sanction if offender else None


def _no_name(_: bytes) -> None:
    return None
