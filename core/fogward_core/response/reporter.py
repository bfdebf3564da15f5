"""Turns findings into notes and alerts."""

from dataclasses import replace
from itertools import compress, filterfalse, groupby

import numpy as np

from fogward_core.base.addresses import format_address, packed_column
from fogward_core.base.kinds import Level
from fogward_core.base.notices import Notice
from fogward_core.behaviours.behaviour import MAX_PEERS, Finding
from fogward_core.behaviours.review import QuietFinding, review, screen
from fogward_core.devices.hosts import RecordKey, name_of_device
from fogward_core.devices.profiles import ClosedPeriod, Profiles
from fogward_core.devices.site import Site
from fogward_core.response.escalation import Suspect
from fogward_core.response.finding_table import OpenFinding
from fogward_core.response.responder import Responder
from fogward_core.response.sampler import Sampler


class Reporter:
    """Lists each finding about a local device. Those that are news wait in `notices`."""

    def __init__(
        self, responder: Responder, site: Site, profiles: Profiles, sampler: Sampler
    ) -> None:
        self.notices: list[Notice] = []
        self._responder, self._site, self._profiles = responder, site, profiles
        self._sampler = sampler

    def review_period(self) -> None:
        """Runs the quiet behaviours over the period that has ended, if one has."""
        period, self._profiles.closed = self._profiles.closed, None
        if period is None:
            return
        suspects, due = screen(period.rows, self._profiles.contacts)
        if found := list(review(period, due, self._profiles)):
            exempt = self._responder.exemptions.cover(packed_column(f.profile.host for f in found))
            found = sorted(filterfalse(self._is_expected, compress(found, ~exempt)), key=_alike)
            for _, alike in groupby(found, _alike):
                self._report_together(list(alike), period.at)
        self._keep_alerts_open(period)
        self._sampler.end_review(period._replace(rows=suspects))

    def report_loud(self, suspect: Suspect, finding: Finding) -> None:
        """Of an outside host it keeps only a sanction's evidence: the internet scans all day."""
        notice, listed = _notice(suspect.key, suspect.name, finding, suspect.at), None
        if suspect.local:
            listed = self._list(suspect.key, finding, notice, suspect.now)
        elif finding.level is Level.SANCTION:
            listed = OpenFinding(notice, finding.level, finding.peers, suspect.at, suspect.now)
            self._responder.findings.outside[suspect.key] = listed
            self._responder.findings.revision += 1
        if listed:
            self._sampler.take_loud(listed, finding)

    def report(self, host: bytes, finding: Finding, at: float) -> OpenFinding | None:
        """Lists a finding about the local device with this host key. Its sample is the caller's."""
        mac = self._site.mac_of(host)
        name = name_of_device(mac, self._site) if mac else format_address(host)
        notice = _notice(mac or host, name, finding, at)
        return self._list(mac or host, finding, notice, self._responder.findings.now)

    def _keep_alerts_open(self, period: ClosedPeriod) -> None:
        """While their calls go on. A slow beacon's reviews may lie more than a day apart."""
        findings, table = self._responder.findings, self._profiles.contacts
        for row in period.rows[table.rows["accused"][period.rows]].tolist():
            host = self._profiles.owner_of(row).host
            findings.renew(self._site.mac_of(host) or host, table.key_of(row), period.at)

    def _list(
        self, key: RecordKey, finding: Finding, notice: Notice, now: float
    ) -> OpenFinding | None:
        listed, is_news = self._responder.findings.add(key, finding, notice, now)
        if listed and is_news:
            self.notices.append(listed.notice)
        return listed

    def _is_expected(self, found: QuietFinding) -> bool:
        """Whether an exception covers a finding. Its contact then joins the profile."""
        profile, row, finding = found
        expected = self._responder.expected_of(profile.host, finding.kind)
        if any(each.excuses(finding.kind, finding.peers) for each in expected):
            self._profiles.accept(np.array([row]))
            return True
        return False

    def _report_together(self, found: list[QuietFinding], at: float) -> None:
        """Findings of one device, kind and level. The first names them all."""
        profile, _, first = found[0]
        mac = self._site.mac_of(profile.host)
        name = name_of_device(mac, self._site) if mac else format_address(profile.host)
        key, now = mac or profile.host, self._responder.findings.now
        notices = [_notice(key, name, each.finding, at) for each in found]
        if len(found) > 1:
            peers = tuple(dict.fromkeys(peer for each in notices for peer in each.peers))
            reason = f"{first.reason}; the same goes for {len(found) - 1} more"
            notices[0] = replace(notices[0], reason=reason, peers=peers[:MAX_PEERS])
        for each, notice in zip(found, notices, strict=True):
            if listed := self._list(key, each.finding, notice, now):
                self._sampler.take_quiet(listed, each)
        if first.level > Level.NOTE:
            self._profiles.mark([each.row for each in found], accused=True)


def _notice(key: RecordKey, name: str, finding: Finding, at: float) -> Notice:
    mac = key if isinstance(key, str) else None
    about = finding.reason, mac, finding.kind, finding.peers, finding.destination
    return Notice("alert" if finding.level > Level.NOTE else "note", name, at, *about)


def _alike(found: QuietFinding) -> tuple[bytes, int, str]:
    return found.profile.host, -found.finding.level, found.finding.kind
