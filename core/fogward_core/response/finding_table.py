"""The open findings about each host, and which of them the operator is told."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cachetools import FIFOCache

from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.notices import Notice
from fogward_core.behaviours.behaviour import Finding
from fogward_core.devices.contacts import ContactKey
from fogward_core.devices.hosts import HostIdentity, RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.response.samples import Sample

MAX_FINDINGS, MAX_FINDINGS_PER_HOST = 4096, 32
MAX_OUTSIDE_HOSTS = 64  # whose sanctions keep their evidence
OPEN_SECONDS = 86_400.0  # since it was last seen, for which a finding is listed
REMEMBERED_SECONDS = 7 * 86_400.0  # and for which it is not told again
MIN_SECONDS_APART = 3600.0  # between two notices of one host, kind and level


@dataclass(slots=True, eq=False)
class OpenFinding:
    """A finding as it stands now. `seen` and `told` are on the clock of its table."""

    notice: Notice  # with the date at which it reached its level, and its latest reason
    level: Level
    peers: tuple[str, ...]  # its own; the notice may also name those of findings told with it
    last: float  # Unix seconds, when it was last seen
    seen: float
    told: float | None = None
    excused: bool = False  # an exception has closed it, and it is kept in case that is undone
    contact: ContactKey | None = None  # that a quiet finding is about
    sample: Sample | None = None

    def copy(self) -> "OpenFinding":
        """Much faster than `replace`, which counts when thousands are saved."""
        sample = self.sample and Sample(self.sample.packed, self.sample.total, self.sample.lookups)
        state = self.last, self.seen, self.told, self.excused, self.contact, sample
        return OpenFinding(self.notice, self.level, self.peers, *state)


_Held = dict[tuple[Kind | None, str | None], OpenFinding]


class FindingTable:
    """Holds one finding for each host, kind and destination, and tells each once at each level.

    What follows close behind a notice of the same kind, or is about a destination that has had an
    alert, is listed and not told again. A bot with fifty controllers is one piece of news.

    Findings age on the clock of sanctions: monotonic seconds, or in a replay the traffic's. So they
    close on an idle site too, and no step of the date closes one.
    """

    def __init__(self, site: Site) -> None:
        self.now = 0.0
        self.lists_all = False  # however old, as after a replay. It bears on no decision.
        self.revision = 0  # rises with every change
        self.news = 0  # rises with every new alert, and every order about a finding
        # What earned each outside host its sanction. It is evidence, and is never listed or told.
        self.outside = FIFOCache[RecordKey, OpenFinding](MAX_OUTSIDE_HOSTS)
        self._site = site
        self._sender_of = partial(sender_of, site=site)
        self._hosts: dict[RecordKey, _Held] = {}
        self._count = 0

    def advance(self, now: float) -> None:
        self.now = max(self.now, now)

    def add(
        self, host: RecordKey, finding: Finding, notice: Notice, now: float
    ) -> tuple[OpenFinding | None, bool]:
        """Returns its entry, unless that is about something graver, and whether to tell the notice.

        A sanction is told by its own event.
        """
        held, key = self._hosts.setdefault(host, {}), (finding.kind, finding.destination)
        known = held.pop(key, None)
        self._count += known is None
        self.revision += 1
        if known and not known.excused and now < known.seen + REMEMBERED_SECONDS:
            notice = replace(notice, confirmed=known.notice.confirmed)
            if known.level >= finding.level:
                known.seen, known.last, held[key] = now, notice.at, known
                raised = Level.ALERT if notice.confirmed else Level.NOTE
                if known.level > max(finding.level, raised):
                    return None, False
                known.notice = replace(notice, at=known.notice.at, event=known.notice.event)
                known.peers = finding.peers
                return known, False
        is_news = not any(_covers(each, finding, now) for each in held.values())
        # It stays one object, by which an order about it can still be undone.
        held[key] = added = known or OpenFinding(notice, finding.level, (), notice.at, now)
        added.notice, added.level, added.peers = notice, finding.level, finding.peers
        added.last, added.seen, added.excused = notice.at, now, False
        added.told = now if is_news else None
        self.news += finding.level > Level.NOTE
        self._make_room(held)
        return added, is_news and finding.level < Level.SANCTION

    def renew(self, host: RecordKey, contact: ContactKey, at: float) -> None:
        """Notes that a contact has had calls, which keeps its open alerts open."""
        for each in self._hosts.get(host, {}).values():
            if each.contact == contact and each.level > Level.NOTE and self.is_recent(each):
                each.seen, each.last = self.now, at

    def open(self, host: HostIdentity | None = None) -> list[OpenFinding]:
        """The newest first."""
        found = (each for each in self.remembered(host) if self.is_listed(each))
        return sorted((e for e in found if not e.excused), key=lambda each: -each.notice.at)

    def has_alert(self, host: RecordKey) -> bool:
        held = self._hosts.get(host, {}).values()
        return any(e.level > Level.NOTE and not e.excused and self.is_recent(e) for e in held)

    def remembered(self, host: HostIdentity | None = None) -> list[OpenFinding]:
        """Open or not. A host's are also those from a time when its MAC was known, or was not."""
        if host is None:
            return [each for held in self._hosts.values() for each in held.values()]
        keys: list[RecordKey] = [host.key, *self._site.keys_of(host.address)]
        if host.local and not host.mac:  # as just after a restart
            keys += [
                key
                for key, held in self._hosts.items()
                if any(each.notice.host == host.host for each in held.values())
                and isinstance(key, str)
                and not self._site.bindings.addresses_of(key)
            ]
        return [each for key in dict.fromkeys(keys) for each in self._hosts.get(key, {}).values()]

    def entries(self) -> Iterator[tuple[RecordKey, OpenFinding]]:
        """All that are held, those of outside hosts too."""
        yield from ((host, each) for host, held in self._hosts.items() for each in held.values())
        yield from self.outside.items()

    def is_recent(self, finding: OpenFinding) -> bool:
        return self.now < finding.seen + OPEN_SECONDS

    def is_listed(self, finding: OpenFinding) -> bool:
        return self.lists_all or self.is_recent(finding)

    def confirm(self, findings: Sequence[OpenFinding]) -> list[Notice]:
        """Marks findings as attacks. A note becomes an alert, which nobody need be told of."""
        for each in findings:
            each.notice = replace(each.notice, event="alert", confirmed=True)
            each.level = max(each.level, Level.ALERT)
            self.note_order()
        return [each.notice for each in findings]

    def unconfirm(self, finding: OpenFinding, earlier: Level) -> None:
        """Takes a mark away. A note that has earned an alert meanwhile gets it when next seen."""
        if finding.level is Level.ALERT:
            finding.level = earlier
        is_alert = finding.level > Level.NOTE
        finding.notice = replace(
            finding.notice, event="alert" if is_alert else "note", confirmed=False
        )
        self.note_order()

    def note_order(self) -> None:
        """Call after an operator's order has changed a finding."""
        self.revision, self.news = self.revision + 1, self.news + 1

    def rename(self, old: RecordKey, new: RecordKey) -> None:
        if new not in self._hosts and (held := self._hosts.pop(old, None)):
            self._hosts[new] = held

    def load(self, entries: Iterable[tuple[RecordKey, OpenFinding]]) -> None:
        """Takes back what `entries` gave, once its times are on this table's clock."""
        for host, each in entries:
            if self.now < each.seen + REMEMBERED_SECONDS:
                held = self._hosts.setdefault(host, {})
                self._count += (key := (each.notice.kind, each.notice.destination)) not in held
                held[key] = each
                self._make_room(held)

    def _make_room(self, held: _Held) -> None:
        if len(held) > MAX_FINDINGS_PER_HOST:
            del held[min(held, key=lambda key: _worth(held[key]))]
            self._count -= 1
        if self._count > MAX_FINDINGS:
            entries = [(host, key) for host, each in self._hosts.items() for key in each]
            entries.sort(key=lambda each: _worth(self._hosts[each[0]][each[1]]), reverse=True)
            gone = entries_to_evict(
                entries, lambda each: self._sender_of(each[0]), MAX_FINDINGS // 4
            )
            for host, key in gone:
                del self._hosts[host][key]
            self._count -= len(gone)
            self._hosts = {host: each for host, each in self._hosts.items() if each}


def _covers(earlier: OpenFinding, finding: Finding, now: float) -> bool:
    """Whether the operator has as good as heard of the finding already."""
    if earlier.level < finding.level or earlier.told is None or earlier.excused:
        return False
    if finding.destination and earlier.notice.destination == finding.destination:
        return now < earlier.seen + OPEN_SECONDS
    return earlier.notice.kind is finding.kind and now < earlier.told + MIN_SECONDS_APART


def _worth(finding: OpenFinding) -> tuple[bool, Level, bool, float]:
    return not finding.excused, finding.level, finding.told is not None, finding.seen
