"""What the firewall should enforce, and the script that takes its sets there."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from fogward_agent.firewall import hold_rules, lock_rules, rules
from fogward_agent.firewall.elements import SanctionTarget, SetElement, elements_of, target_of
from fogward_agent.firewall.source_rules import RATE_SET_PREFIX
from fogward_agent.site.servers import Lifeline
from fogward_core.errors import InputError
from fogward_core.locks.permits import ActiveLock
from fogward_core.response.sanctions import ActiveSanction, Sanction

log = logging.getLogger(__name__)

SLACK_SECONDS = 1.0  # two ends of a sanction that are this close count as equal

_TERMS = attrgetter("mac", "action", "strength", "at", "seconds")
_OTHER_SETS = RATE_SET_PREFIX, hold_rules.LEASE_SET, *lock_rules.SET_PREFIXES

Counts = Mapping[tuple[str, str], int]


@dataclass(frozen=True, slots=True)
class FirewallPlan:
    """Everything that the kernel's rules should enforce at one moment."""

    enforce: bool  # if not, no packet may be dropped
    standing: Sequence[ActiveSanction]
    exempt: Sequence[str]  # networks whose packets are never dropped; they may overlap
    local: Sequence[str]
    lifelines: Sequence[Lifeline]
    track: bool  # conntrack is a source, and the kernel tracks only while a rule asks for it
    names: bool = False  # packets with names in them are copied to the agent
    locks: Sequence[ActiveLock] = ()
    hold_all_answers: bool = False  # DNS answers to every device are held, not only to locked ones

    @property
    def parts(self) -> "TableParts":
        locks = self.enforce and bool(self.locks)
        can_hold = self.enforce and self.track and self.names
        everybody = can_hold and self.hold_all_answers
        return TableParts(locks, everybody or (can_hold and locks), everybody)


class TableParts(NamedTuple):
    """The rules that are in the table only while a plan needs them."""

    locks: bool = False
    holds: bool = False
    holds_all: bool = False


@dataclass(slots=True)
class EnforcedSanction:
    """A sanction on one MAC or address, with its set elements and the packets that they dropped."""

    sanction: Sanction
    local: bool
    ends: float
    elements: dict[SetElement, int]  # each with the packets that it has dropped
    dropped_before: int = 0  # by elements that have since been removed
    # Shared with the entry that this one amends, whose elements stay in the kernel if they can.
    lineage: object = field(default_factory=object)

    @property
    def dropped(self) -> int:
        return self.dropped_before + sum(self.elements.values())

    def amended(self, sanction: Sanction, elements: list[SetElement]) -> "EnforcedSanction":
        counts = {each: self.elements.get(each, 0) for each in elements}
        before = self.dropped - sum(counts.values())
        return EnforcedSanction(sanction, self.local, self.ends, counts, before, self.lineage)

    def beyond(self, other: "EnforcedSanction | None") -> list[SetElement]:
        """Returns the elements that it does not share with an earlier or a later entry."""
        if other is self:
            return []
        shared = other.elements if other and other.lineage is self.lineage else {}
        return [each for each in self.elements if each not in shared]


@dataclass(frozen=True, slots=True)
class SetContents:
    """What the sets of the nftables table hold: the site's networks and the sanctions."""

    site: rules.SiteSets = field(default_factory=dict)
    entries: dict[SanctionTarget, EnforcedSanction] = field(default_factory=dict)
    site_source: object = None  # what `site` was made from, so that it is parsed only on a change

    def updated_for(self, plan: FirewallPlan, now: float, keep: bool) -> "SetContents":
        """Returns the contents for `plan`. With `keep`, a sanction keeps the elements it has."""
        if not plan.enforce:
            return SetContents()
        source = tuple(plan.exempt), tuple(plan.local), tuple(plan.lifelines)
        site = self.site if source == self.site_source else rules.site_sets(*source)
        entries, chosen = {}, _by_target(plan.standing)
        spared = {t.key: e.sanction.scope.spared for t, e in chosen.items() if t.kind == "mac"}
        site = {**site, **rules.spared_sets({mac: each for mac, each in spared.items() if each})}
        for target, standing in chosen.items():
            ends, old = now + standing.seconds_left, self.entries.get(target)
            if old and not _is_same(old.sanction, standing.sanction):
                old = None
            ends_alike = old and abs(old.ends - ends) < SLACK_SECONDS
            if not (keep and old and ends_alike and old.local == standing.local):
                counts = dict.fromkeys(elements_of(target, standing), 0)
                entries[target] = EnforcedSanction(
                    standing.sanction, standing.local, ends, counts, old.dropped if old else 0
                )
            elif old.sanction is standing.sanction:
                entries[target] = old
            else:
                entries[target] = old.amended(standing.sanction, elements_of(target, standing))
        return SetContents(site, entries, source)

    def script_from(self, old: "SetContents", now: float) -> str:
        """Returns the nft script that turns `old` into these contents. It may be empty."""
        gone = [e for key, each in old.entries.items() for e in each.beyond(self.entries.get(key))]
        new = (
            (element, each.ends - now)
            for key, each in self.entries.items()
            for element in each.beyond(old.entries.get(key))
        )
        changed = {name: keys for name, keys in self.site.items() if keys != old.site.get(name)}
        return rules.refill(changed) + rules.delete(gone) + rules.add(new)

    def lose_counters_of(self, old: "SetContents") -> bool:
        """Whether a sanction that goes on gives up an element that counts its drops."""
        return any(
            element.set_name.startswith(("stops_", "blocked_"))
            for key, each in old.entries.items()
            if (later := self.entries.get(key)) and later.lineage is each.lineage
            for element in each.beyond(later)
        )

    def agree_with(self, found: Counts, now: float) -> bool:
        """Whether the kernel lists these elements. Those that have expired may be there or not."""
        needed = {(name, key) for name, keys in self.site.items() for key in keys}
        optional: set[tuple[str, str]] = set()
        for entry in self.entries.values():
            group = needed if entry.ends > now + SLACK_SECONDS else optional
            group.update((each.set_name, each.key) for each in entry.elements)
        listed = {key for key in found if not key[0].startswith(_OTHER_SETS)}
        return listed - optional == needed

    def note_drops(self, found: Counts) -> None:
        for entry in self.entries.values():
            for each, known in entry.elements.items():
                entry.elements[each] = max(known, found.get((each.set_name, each.key), 0))

    def dropped(self) -> dict[str, int]:
        """Returns the packets that each sanction has stopped, by its MAC or else its host."""
        totals = Counter[str]()
        for each in self.entries.values():
            totals[each.sanction.mac or each.sanction.host] += each.dropped
        return dict(totals)

    def dropped_from_macs(self) -> dict[str, int]:
        macs = ((target, each) for target, each in self.entries.items() if target.kind == "mac")
        return {target.key: each.dropped for target, each in macs}


def _is_same(old: Sanction, new: Sanction) -> bool:
    """Whether two sanctions are one. Its addresses, reason, stops and keeps may have changed."""
    return old is new or _TERMS(old) == _TERMS(new)


def _by_target(standing: Iterable[ActiveSanction]) -> dict[SanctionTarget, ActiveSanction]:
    """Returns the strongest sanction on each MAC or address."""
    chosen: dict[SanctionTarget, ActiveSanction] = {}
    for each in standing:
        sanction, scope = each.sanction, each.sanction.scope
        names = sanction.mac or sanction.host, *scope.later_macs, *scope.addresses
        try:
            targets = [target_of(name) for name in names]
        except InputError as error:  # it must not keep the others from being enforced
            log.error("cannot enforce a sanction: %s", error)
            continue
        for target in targets:
            rival = chosen.get(target)
            if each.seconds_left > 0 and not (rival and _rank(rival) > _rank(each)):
                chosen[target] = each
    return chosen


def _rank(standing: ActiveSanction) -> tuple[float, ...]:
    given = standing.sanction
    reach = given.is_whole_block, given.action, standing.isolates, not given.keeps
    return *reach, given.strength, standing.seconds_left
