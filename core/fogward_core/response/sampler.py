"""Takes the samples that findings rest on, and keeps them all within a fixed size."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Ints
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.kinds import Kind, Level
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.review import QuietFinding, may_become_findings
from fogward_core.devices.contacts import MAX_CONTACTS, NO_CONTACT, ContactKey
from fogward_core.devices.hosts import HostIdentity, RecordKey, host_key
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import ClosedPeriod, Profiles
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.response.contact_flows import ContactFlows
from fogward_core.response.finding_table import OpenFinding
from fogward_core.response.responder import Responder
from fogward_core.response.samples import (
    CALL,
    MAX_CALLS,
    MAX_LOOKUPS,
    FindingEvidence,
    Sample,
    calls_in,
)

MAX_TOTAL_CALLS = 7200  # of all findings, at 48 bytes each
MAX_SHARES = 0.75, 0.5, 1.0  # of the room that is left: for alerts, outside hosts, and then notes
MIN_CALLS = 16  # that are worth drawing; a suspect contact has room for as many
MAX_SUSPECTS = 128
MAX_SUSPECT_SILENCE = 43_200.0  # twice the gap of the slowest beacon
MAX_WAITING = 1024  # reports

_ABOUT_SPREAD = Kind.SCAN, Kind.SPAM  # their samples span the whole; the others' are consecutive

_Contact = tuple[Profile, ContactKey]


class Sampler:
    """Copies a finding's calls out of the flow memory, which may hold them for seconds only.

    A loud finding brings its flows along. A quiet one is about a contact whose calls are hours
    apart, so those are recorded as they come: from the contact's first suspect period on, and for
    as long as the finding is open. All other flows cost one look into a table.
    """

    def __init__(
        self, responder: Responder, site: Site, memory: FlowMemory, profiles: Profiles
    ) -> None:
        self._responder, self._site, self._memory = responder, site, memory
        self._profiles = profiles
        self._contacts: dict[_Contact, Sample] = {}  # whose calls are recorded
        self._by_row: dict[int, Sample] = {}  # the same, as the contacts lie in this period
        self._is_recorded = np.zeros(MAX_CONTACTS, bool)
        self._waiting: list[tuple[Ints, bytes]] = []
        self._waiting_rows = self._calls_since_sharing = self._findings_recorded = 0
        self._is_new = True

    def note(self, batch: FeatureBatch) -> None:
        if self._is_new:  # the findings may have come from the disk
            self.end_review(None)
        if self._by_row and len(found := self._is_recorded.take(batch.contacts).nonzero()[0]):
            calls = calls_in(self._memory, batch.rows.take(found))
            self._waiting.append((batch.contacts.take(found), calls.tobytes()))
            self._waiting_rows += len(found) + 4  # for the arrays themselves
            if self._waiting_rows > MAX_WAITING:
                self.flush()

    def flush(self) -> None:
        """Brings the samples up to date with the reports that `note` has taken."""
        if not self._waiting:
            return
        self._responder.findings.revision += bool(self._findings_recorded)
        contacts, packed = zip(*self._waiting, strict=True)
        self._waiting, self._waiting_rows = [], 0
        rows = np.concatenate(contacts)
        order = rows.argsort(kind="stable")
        calls = np.frombuffer(b"".join(packed), np.uint8).reshape(len(rows), -1)[order].tobytes()
        first, size = 0, CALL.itemsize
        for row, count in sorted(Counter(rows.tolist()).items()):
            self._by_row[row].add(calls[first : (first := first + count * size)])

    def evidence(self, host: HostIdentity) -> list[FindingEvidence]:
        """The sanction's comes first, and then that of the open findings, the newest first."""
        self.flush()
        findings, record = self._responder.findings, self._responder.table.get(host.key)
        found = findings.open(host)
        if record and (sanction := record.sanction):
            held = filter(None, [*findings.remembered(host), findings.outside.get(host.key)])
            earned = (
                e for e in held if (e.level, e.notice.kind) == (Level.SANCTION, sanction.kind)
            )
            found = [*sorted(earned, key=lambda each: each.seen)[-1:], *found]
        evidence = []
        for each in dict.fromkeys(found):
            if (sample := each.sample) and (kind := each.notice.kind):
                calls = sample.calls()
                about = calls, max(sample.total, len(calls)), sample.lookups
                evidence.append(FindingEvidence(kind, each.notice.destination, *about))
        return evidence

    def take_loud(self, listed: OpenFinding, finding: Finding) -> None:
        if not (flows := finding.flows):
            return
        is_new = not listed.sample or listed.contact is not None
        room = listed.sample.room if listed.sample and not is_new else MAX_CALLS
        rows = flows.rows[flows.start.argsort(kind="stable")]
        if finding.kind in _ABOUT_SPREAD and len(rows) > room:
            rows = rows[np.linspace(0, len(rows) - 1, room).astype(int)]
        packed = calls_in(self._memory, rows[-room:]).tobytes()
        listed.sample, listed.contact = Sample(packed, len(flows), room=room), None
        self._calls_since_sharing += room * is_new
        if self._calls_since_sharing > MAX_TOTAL_CALLS // 4:
            self.share_room()

    def take_quiet(self, listed: OpenFinding, found: QuietFinding) -> None:
        """Call `end_review` after the last of a period."""
        profile, row, finding = found
        if row == NO_CONTACT:
            earlier = listed.sample.lookups if listed.sample else ()
            names = dict.fromkeys([*earlier, *finding.lookups])
            listed.sample = Sample(lookups=tuple(names)[-MAX_LOOKUPS:])
        elif (key := self._profiles.contacts.key_of(row)) != listed.contact or not listed.sample:
            listed.contact, listed.sample = key, self._contacts.get((profile, key)) or Sample()

    def end_review(self, period: ClosedPeriod | None) -> None:
        """Chooses the contacts whose calls are recorded from now on.

        Of the period's contacts, it needs only those that may have a sign against them.
        """
        self.flush()
        before, self._contacts, self._is_new = self._contacts, {}, False
        rooms = {sample: sample.room for sample in before.values()}
        for host, each in self.share_room():
            if each.contact and each.sample and (profile := self._profiles.of(host_key(host))):
                each.sample = self._contacts.setdefault((profile, each.contact), each.sample)
        self._findings_recorded = len(self._contacts)
        for contact in self._suspects(before, period):
            self._contacts[contact] = sample = before.get(contact) or Sample()
            sample.resize(MIN_CALLS)
        self._is_recorded[list(self._by_row)], self._by_row = False, {}
        calls, memory = self._profiles.contacts.rows["calls"], self._memory
        finder = ContactFlows(memory, self._site)
        for (profile, key), sample in self._contacts.items():
            if row := profile.rows.get(key):
                self._by_row[row], sample.total = sample, int(calls.item(row))
                if sample.room > rooms.get(sample, 0):
                    sample.add(
                        calls_in(memory, finder.rows(profile, key)[-sample.room :]).tobytes()
                    )
        self._is_recorded[list(self._by_row)] = True
        for profile in period.profiles if period else ():
            profile.names.long_names = ()

    def share_room(self) -> list[tuple[RecordKey, OpenFinding]]:
        """Divides the room among the samples, and returns the findings that still have one."""
        self._calls_since_sharing, left = 0, MAX_TOTAL_CALLS
        alerts, outside, notes = groups = self._findings_by_group()
        rooms: dict[Sample, int] = {}
        for group, share in zip(groups, MAX_SHARES, strict=True):
            total = int(left * share)
            room = min(max(total // max(len(group), 1), MIN_CALLS), MAX_CALLS)
            for _, each in entries_to_evict(group, lambda e: e[0], len(group) - total // room):
                each.sample = None
            for _, each in group:
                if each.sample and each.sample not in rooms:
                    rooms[each.sample], left = room, left - room
        for sample, room in rooms.items():
            sample.resize(room)
        return [(host, each) for host, each in (*alerts, *outside, *notes) if each.sample]

    def _findings_by_group(self) -> Sequence[list[tuple[RecordKey, OpenFinding]]]:
        """Those with a sample, the latest first. The ones that are over lose theirs."""
        findings, sanctions = self._responder.findings, self._responder.table
        groups: list[list[tuple[RecordKey, OpenFinding]]] = [[], [], []]
        alerts, outside, notes = groups
        for host, each in findings.entries():
            if not each.sample:
                continue
            record, is_outside = sanctions.get(host), host in findings.outside
            is_in_force = record and record.sanction and each.level is Level.SANCTION
            if is_in_force or (findings.is_listed(each) and not is_outside):
                group = outside if is_outside else alerts if each.level > Level.NOTE else notes
                group.append((host, each))
            else:
                each.sample = None
        return [sorted(group, key=lambda entry: -entry[1].seen) for group in groups]

    def _suspects(
        self, before: dict[_Contact, Sample], period: ClosedPeriod | None
    ) -> list[_Contact]:
        """The contacts that are likeliest to get a finding, with a fair share for each device."""
        if period is None or not (before or len(period.rows)):
            return []
        profiles = self._profiles
        held = {row for profile, key in before if (row := profile.rows.get(key))}
        rows = period.rows
        if held := held.difference(rows.tolist()):
            rows = np.sort(np.concatenate([rows, list(held)]))
        table = profiles.contacts.rows.take(rows)
        is_suspect = may_become_findings(table) & (table["last"] > period.at - MAX_SUSPECT_SILENCE)
        if not np.count_nonzero(is_suspect):
            return []
        ranks = np.lexsort((-table["last"], -table["periods"], ~table["new"]))
        ranked = rows[ranks[is_suspect[ranks]]][: 8 * MAX_SUSPECTS].tolist()
        found = [(profiles.owner_of(row), profiles.contacts.key_of(row)) for row in ranked]
        found = [each for each in found if each not in self._contacts]
        evicted = set(entries_to_evict(found, lambda each: each[0], len(found) - MAX_SUSPECTS))
        return [each for each in found if each not in evicted]
