"""Turns findings into notes and alerts."""

from dataclasses import replace
from itertools import compress, filterfalse, groupby

import numpy as np

from fogward_core.base.addresses import format_address, packed_column
from fogward_core.base.kinds import Level
from fogward_core.base.notices import Notice
from fogward_core.behaviours.behaviour import MAX_PEERS, Finding
from fogward_core.behaviours.review import QuietFinding, review
from fogward_core.devices.hosts import RecordKey, name_of_device
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.response.responder import Responder


class Reporter:
    """Lists each finding about a local device. Those that are news wait in `notices`."""

    def __init__(self, responder: Responder, site: Site, profiles: Profiles) -> None:
        self.notices: list[Notice] = []
        self._responder, self._site, self._profiles = responder, site, profiles

    def review_period(self) -> None:
        """Runs the quiet behaviours over the period that has ended, if one has."""
        period, self._profiles.closed = self._profiles.closed, None
        if period and (found := list(review(period, self._profiles))):
            exempt = self._responder.exemptions.cover(packed_column(f.profile.host for f in found))
            found = sorted(filterfalse(self._is_expected, compress(found, ~exempt)), key=_alike)
            for _, alike in groupby(found, _alike):
                self._report_together(list(alike), period.at)

    def report(self, key: RecordKey, name: str, finding: Finding, at: float, time: float) -> None:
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
        expected = self._responder.expected_of(profile.host, finding.kind)
        if any(each.excuses(finding.kind, finding.peers) for each in expected):
            self._profiles.accept(np.array([row]))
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
            self.report(mac or profile.host, name, finding, at, self._profiles.time)
        if first.level > Level.NOTE:
            self._profiles.mark([each.row for each in found], accused=True)


def _alike(found: QuietFinding) -> tuple[bytes, int, str]:
    return found.profile.host, -found.finding.level, found.finding.kind
