"""What the firewall should enforce, and the script that takes its sets there."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fogward_agent.firewall import rules
from fogward_agent.firewall.elements import SanctionTarget, SetElement, elements_of, target_of
from fogward_agent.firewall.source_rules import RATE_SET_PREFIX
from fogward_agent.site.servers import Lifeline
from fogward_core.errors import InputError
from fogward_core.response.sanctions import ActiveSanction, Sanction

log = logging.getLogger(__name__)

SLACK_SECONDS = 1.0  # two ends of a sanction that are this close count as equal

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


@dataclass(slots=True)
class EnforcedSanction:
    """A sanction on one MAC or address, with its set elements and the packets that they dropped."""

    sanction: Sanction
    local: bool
    ends: float
    elements: list[SetElement]
    dropped_before: int = 0  # by elements that have since been replaced
    dropped: int = 0


@dataclass(frozen=True, slots=True)
class SetContents:
    """What the sets of the nftables table hold: the site's networks and the sanctions."""

    site: rules.SiteSets = field(default_factory=dict)
    entries: dict[SanctionTarget, EnforcedSanction] = field(default_factory=dict)
    site_source: object = None  # what `site` was made from, so that it is parsed only on a change

    def updated_for(self, plan: FirewallPlan, now: float, keep: bool) -> "SetContents":
        """Returns the contents for `plan`. With `keep`, unchanged sanctions keep their entries."""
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
            if keep and old and ends_alike and old.local == standing.local:
                entries[target] = old
            else:
                elements = elements_of(target, standing)
                dropped = old.dropped_before + old.dropped if old else 0
                entries[target] = EnforcedSanction(
                    standing.sanction, standing.local, ends, elements, dropped
                )
        return SetContents(site, entries, source)

    def script_from(self, old: "SetContents", now: float) -> str:
        """Returns the nft script that turns `old` into these contents. It may be empty."""
        gone = [each for key, each in old.entries.items() if self.entries.get(key) is not each]
        new = [each for key, each in self.entries.items() if old.entries.get(key) is not each]
        changed = {name: keys for name, keys in self.site.items() if keys != old.site.get(name)}
        return (
            rules.refill(changed)
            + rules.delete([element for each in gone for element in each.elements])
            + rules.add((element, each.ends - now) for each in new for element in each.elements)
        )

    def agree_with(self, found: Counts, now: float) -> bool:
        """Whether the kernel lists these elements. Those that have expired may be there or not."""
        needed = {(name, key) for name, keys in self.site.items() for key in keys}
        optional: set[tuple[str, str]] = set()
        for entry in self.entries.values():
            group = needed if entry.ends > now + SLACK_SECONDS else optional
            group.update((each.set_name, each.key) for each in entry.elements)
        listed = {key for key in found if not key[0].startswith(RATE_SET_PREFIX)}
        return listed - optional == needed

    def note_drops(self, found: Counts) -> None:
        for entry in self.entries.values():
            counted = sum(found.get((each.set_name, each.key), 0) for each in entry.elements)
            entry.dropped = max(entry.dropped, counted)

    def dropped(self) -> dict[str, int]:
        """Returns the packets that each sanction has stopped, by its MAC or else its host."""
        totals = Counter[str]()
        for each in self.entries.values():
            totals[each.sanction.mac or each.sanction.host] += each.dropped_before + each.dropped
        return dict(totals)

    def dropped_from_macs(self) -> dict[str, int]:
        macs = ((target, each) for target, each in self.entries.items() if target.kind == "mac")
        return {target.key: each.dropped_before + each.dropped for target, each in macs}


def _is_same(old: Sanction, new: Sanction) -> bool:
    """Whether two sanctions are one. It may have followed its device to another address."""
    return old is new or replace(old, host=new.host, scope=new.scope) == new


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


def _rank(standing: ActiveSanction) -> tuple[int, bool, float, float]:
    sanction = standing.sanction
    return sanction.action, standing.isolates, sanction.strength, standing.seconds_left
