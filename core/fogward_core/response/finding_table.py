"""The open findings about each host, and which of them the operator is told."""

from dataclasses import dataclass, replace
from functools import partial

from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.notices import Notice
from fogward_core.behaviours.behaviour import Finding
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site

MAX_FINDINGS, MAX_FINDINGS_PER_HOST = 4096, 32
OPEN_SECONDS = 86_400.0  # since it was last seen, for which a finding is listed
REMEMBERED_SECONDS = 7 * 86_400.0  # and for which it is not told again
MIN_SECONDS_APART = 3600.0  # between two notices of one host, kind and level


@dataclass(slots=True)
class OpenFinding:
    """A finding as it stands now. Times are traffic time."""

    notice: Notice  # with the date at which it reached its level, and its latest reason
    level: Level
    destination: str | None
    seen: float
    told: float | None = None


class FindingTable:
    """Holds one finding for each host, kind and destination, and tells each once at each level.

    What follows close behind a notice of the same kind, or is about a destination that has had an
    alert, is listed and not told again. A bot with fifty controllers is one piece of news.
    """

    def __init__(self, site: Site) -> None:
        self._sender_of = partial(sender_of, site=site)
        self._hosts: dict[RecordKey, dict[tuple[Kind, str | None], OpenFinding]] = {}
        self._count = 0

    def add(self, host: RecordKey, finding: Finding, notice: Notice, time: float) -> bool:
        """Whether the notice is to be told. A sanction is told by its own event."""
        held, key = self._hosts.setdefault(host, {}), (finding.kind, finding.destination)
        known = held.pop(key, None)
        self._count += known is None
        if known and known.level >= finding.level and time < known.seen + REMEMBERED_SECONDS:
            if known.level == finding.level:
                known.notice = replace(notice, at=known.notice.at)
            known.seen, held[key] = time, known
            return False
        is_news = not any(_covers(each, finding, time) for each in held.values())
        held[key] = OpenFinding(notice, finding.level, key[1], time, time if is_news else None)
        self._make_room(held)
        return is_news and finding.level < Level.SANCTION

    def open(self, time: float, host: RecordKey | None = None) -> list[OpenFinding]:
        """The newest first."""
        tables = self._hosts.values() if host is None else [self._hosts.get(host, {})]
        found = (each for held in tables for each in held.values())
        recent = (each for each in found if time < each.seen + OPEN_SECONDS)
        return sorted(recent, key=lambda each: -each.notice.at)

    def close(self, host: RecordKey, finding: OpenFinding) -> None:
        held = self._hosts[host]
        del held[next(key for key, each in held.items() if each is finding)]
        self._count -= 1

    def rename(self, old: RecordKey, new: RecordKey) -> None:
        if new not in self._hosts and (held := self._hosts.pop(old, None)):
            self._hosts[new] = held

    def _make_room(self, held: dict[tuple[Kind, str | None], OpenFinding]) -> None:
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


def _covers(earlier: OpenFinding, finding: Finding, time: float) -> bool:
    """Whether the operator has as good as heard of the finding already."""
    if earlier.level < finding.level or earlier.told is None:
        return False
    if finding.destination and earlier.destination == finding.destination:
        return time < earlier.seen + OPEN_SECONDS
    return earlier.notice.kind is finding.kind and time < earlier.told + MIN_SECONDS_APART


def _worth(finding: OpenFinding) -> tuple[Level, bool, float]:
    return finding.level, finding.told is not None, finding.seen
