"""The nftables table of listed destinations in the kernel."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from fogward_agent.firewall import list_rules, nft, rules
from fogward_agent.firewall.list_plan import ListPlan
from fogward_agent.firewall.list_rules import KeySet
from fogward_agent.netlink.nft_sets import MAX_ELEMENTS, HashSets
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.arrays import Array, isin_sorted
from fogward_core.errors import InputError

log = logging.getLogger(__name__)

MAX_PIECES = 10  # of a list, between two looks for smaller and more urgent changes
_MAX_TIMED = MAX_ELEMENTS // 2  # their keys are long


class ListTable:
    """The table `inet fogward_listed`, and what this run has put into it.

    nft takes seconds to list a large set, so the lists have a table of their own, which is filled
    and checked over netlink. A list changes in pieces, first by what is new, so that what stays
    listed is never missing. Every method blocks, fails only with InputError, and is for one thread.
    """

    def __init__(self, metrics: AgentMetrics) -> None:
        self._metrics = metrics
        self._plan = ListPlan()
        self._intact_at: int | None = None  # the ruleset's generation at the last check
        self._sets: HashSets | None = None  # None while the table has to be built
        self._forget()

    def follow(self, plan: ListPlan | None, now: float) -> bool:
        """Goes on towards a plan, or the last one. Returns False while pieces of a list remain."""
        self._plan = plan or self._plan
        try:
            with nft.plain_errors():
                return self._follow(self._plan, now)
        except InputError:
            self._forget()
            raise

    def is_intact(self, now: float) -> bool:
        """Counts the drops. If another program has altered the table, `follow` builds it anew."""
        if not self._sets:
            return False
        with nft.plain_errors():
            self._metrics.listed_packets_dropped.inc(self._drops.increase())
            if (generation := nft.generation()) == self._intact_at:
                return True
            sets, self._intact_at = self._sets, generation
            if sets.rules() == self._rules and all(sets.has(*e) for e in self._samples(now)):
                return True
        log.warning("another program has changed or removed the table of listed destinations")
        self._metrics.firewall_repairs.inc()
        self._forget()
        return False

    def remove(self) -> None:
        with suppress(OSError):
            self._metrics.listed_packets_dropped.inc(self._drops.increase() if self._sets else 0)
        self._forget()
        self._plan = ListPlan()
        nft.remove_table(rules.LIST_NAME)

    def _forget(self) -> None:
        if self._sets:
            self._sets.close()
        self._sets, self._drops = None, nft.CounterReader(list_rules.COUNTER, rules.LIST_NAME)
        self._site: rules.SiteSets = {}
        self._lists: Mapping[KeySet, Array] = {}  # as they are once the pieces are in
        self._pieces: deque[Callable[[], None]] = deque()
        self._timed: Mapping[KeySet, Mapping[bytes, float]] = {}
        self._in_rules: set[KeySet] = set()
        self._rules: list[bytes] = []
        self._intact_at = None

    def _follow(self, plan: ListPlan, now: float) -> bool:
        script = "" if self._sets else list_rules.new_table()
        needed = {*plan.timed, *plan.lists, *self._lists}
        needed |= self._in_rules if self._pieces else set()
        script += list_rules.lookups(needed) if needed != self._in_rules else ""
        changed = {name: keys for name, keys in plan.site.items() if keys != self._site.get(name)}
        sets = self._sets = self._sets or HashSets(rules.LIST_NAME)
        if script := script + rules.refill(changed, list_rules.TABLE):
            nft.apply(script)
            self._site, self._in_rules, self._rules = plan.site, needed, sets.rules()
        for each in {*plan.timed, *self._timed}:
            _amend(sets, each.name, self._timed.get(each, {}), plan.timed.get(each, {}), now)
        self._timed = plan.timed
        if not self._pieces and plan.lists is not self._lists:
            self._pieces += _pieces(sets.add, plan.lists, self._lists)
            self._pieces += _pieces(sets.delete, self._lists, plan.lists)
            self._lists = plan.lists
        for _ in range(min(MAX_PIECES, len(self._pieces))):
            self._pieces.popleft()()
        return not self._pieces and plan.lists is self._lists

    def _samples(self, now: float) -> Iterator[tuple[str, bytes]]:
        """Yields one key of each set, which shows whether the set has been flushed."""
        for each, keys in () if self._pieces else self._lists.items():
            yield each.name, keys[:1].tobytes()
        for each, ends in self._timed.items():
            if ends and ends[key := max(ends, key=ends.__getitem__)] > now + 1:
                yield each.name, key


def _amend(
    sets: HashSets, name: str, old: Mapping[bytes, float], new: Mapping[bytes, float], now: float
) -> None:
    keys = [] if old is new else [*dict(old.items() ^ new.items())]
    for start in range(0, len(keys), _MAX_TIMED):
        some = keys[start : start + _MAX_TIMED]
        left = {e: None if new[e] == math.inf else new[e] - now for e in some if e in new}
        sets.replace(name, (each for each in some if each in old), left)


def _pieces(
    change: Callable[[str, Array], None],
    these: Mapping[KeySet, Array],
    without: Mapping[KeySet, Array],
) -> Iterator[Callable[[], None]]:
    """Yields the calls that make a change for each of these keys which the others lack."""
    for each, keys in these.items():
        if (others := without.get(each)) is not None:
            keys = keys[:0] if others is keys else keys[~isin_sorted(others, keys)]
        for start in range(0, len(keys), MAX_ELEMENTS):
            yield partial(change, each.name, keys[start : start + MAX_ELEMENTS])
