"""The agent's nftables table in the kernel."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fogward_agent.firewall import (
    conntrack_labels,
    hold_rules,
    lock_rules,
    name_rules,
    nft,
    rules,
    source_rules,
)
from fogward_agent.firewall.lock_sets import LockSets
from fogward_agent.firewall.ownership import TableLock, TableTaken
from fogward_agent.firewall.plan import FirewallPlan, SetContents, TableParts
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_core.locks.permits import ActiveLock

log = logging.getLogger(__name__)


class FirewallTable:
    """The table `inet fogward`, and what this run has put into it.

    A new plan changes only the elements that differ. The whole table is built again when the mode
    or the interfaces change, or another program has altered it. Every method blocks, fails only
    with InputError, and is for one thread at a time.
    """

    def __init__(self, state_dir: Path, metrics: AgentMetrics) -> None:
        self.hold_problem: str | None = None  # why DNS answers are not held, though they should be
        self.lock_problem: str | None = None  # why the plan's locks are not in the kernel
        self._lock = TableLock(state_dir)
        self._metrics = metrics
        self._enforcing: bool | None = None  # None while this run has no table
        self._contents = SetContents()
        self._parts, self._locks = TableParts(), LockSets()
        self._lease_due = 0.0
        self._outline: list[str] | None = None  # as listed when new; None calls for a rebuild
        self._intact_at: int | None = None  # the ruleset's generation at the last good check
        self._damaged = False
        self._tracking = False
        self._links = conntrack_labels.GatewayLinks()  # as they were when the table was built
        self._totals = dict.fromkeys(rules.COUNTERS, 0)

    @property
    def is_enforcing(self) -> bool:
        """Whether this run has made a table that drops packets, and so holds the lock."""
        return bool(self._enforcing)

    def follow(self, plan: FirewallPlan, now: float) -> None:
        """Brings the table in line with a plan that was made at `now`."""
        if not plan.enforce and not plan.track:
            return self.remove()
        with nft.plain_errors():
            same_rules = plan.enforce == self._enforcing and plan.parts == self._parts
            if same_rules and self._outline and not self._damaged:
                with suppress(InputError):  # most likely the table has just been flushed
                    return self._amend(plan, now)
                self._outline = None
                self._inspect()
            self._build(plan, now)

    def needs_building(self) -> bool:
        """Whether the table is damaged or outdated. It starts nft only if the ruleset changed."""
        if self._enforcing is None:
            return False
        with nft.plain_errors():
            self._count_drops()
            if self._tracking and conntrack_labels.present_links() != self._links:
                self._outline = None
            if not self._damaged and nft.generation() != self._intact_at:
                self._inspect()
        return self._damaged or not self._outline

    def needs_renewal(self, now: float) -> bool:
        """Whether it is time to `follow` a plan again, so that the locks and the holds go on."""
        return self._locks.is_due(now) or self._is_lease_due(now)

    def counted(self) -> SetContents:
        """Returns the contents, with up-to-date counts of dropped packets."""
        if self._contents.entries:
            with suppress(InputError), nft.plain_errors():  # the last counts will do
                self._count_drops()
                self._inspect()
        return self._contents

    def remove(self) -> None:
        """Removes the table, if this run or an earlier one on this state folder made it."""
        if self._enforcing is None and not self._lock.left_behind:
            return
        with nft.plain_errors(), suppress(TableTaken):  # whoever took it has replaced ours
            self._lock.take()
            self._count_drops()
            nft.remove_table()
        self._lock.give_up()
        self._enforcing, self._contents = None, SetContents()
        self._parts, self._locks = TableParts(), LockSets()
        self.hold_problem = self.lock_problem = None

    def close(self) -> None:
        try:
            self.remove()
        finally:
            self._lock.unlock()

    def _amend(self, plan: FirewallPlan, now: float) -> None:
        contents = self._contents.updated_for(plan, now, keep=True)
        if contents.lose_counters_of(self._contents):
            contents = self.counted().updated_for(plan, now, keep=True)
        locks = self._locks.updated_for(self._locks_in(plan), now)
        script = contents.script_from(self._contents, time.monotonic())
        script += locks.script_from(self._locks)
        if renews_lease := self._is_lease_due(now):
            script += hold_rules.RENEWAL
        if script:
            nft.apply(script)
            if self._intact_at is not None:
                self._intact_at += 1  # falls short if anyone else made a transaction too
        self._contents = contents
        self._keep_locks(locks)
        if renews_lease:
            self._lease_due = now + hold_rules.RENEWAL_SECONDS

    def _locks_in(self, plan: FirewallPlan) -> Sequence[ActiveLock]:
        return plan.locks if plan.parts.locks and not self.lock_problem else ()

    def _keep_locks(self, locks: LockSets) -> None:
        """Notes what the kernel has now. What an earlier lock allowed, a stricter one may not."""
        if stricter := locks.stricter_than(self._locks):
            conntrack_labels.forget_allowed(stricter)
        self._locks = locks

    def _is_lease_due(self, now: float) -> bool:
        return self._parts.holds and not self.hold_problem and now >= self._lease_due

    def _build(self, plan: FirewallPlan, now: float) -> None:
        contents = self._contents.updated_for(plan, now, keep=False)
        links = conntrack_labels.present_links() if plan.track else conntrack_labels.GatewayLinks()
        unlabelled = conntrack_labels.probe() if plan.track else None
        script = rules.new_table(plan.enforce)
        if self._enforcing is None:  # an agent that was killed may have left its lists too
            script += rules.removal(f"inet {rules.LIST_NAME}")
        script += contents.script_from(SetContents(), time.monotonic())
        if plan.track:
            script += source_rules.event_limit_chain()
            script += "" if unlabelled else conntrack_labels.chains(links)
            script += source_rules.stealth_probe_chain(links)
            script += name_rules.name_chains(links) if plan.names else ""
        parts = plan.parts
        self.lock_problem = lock_rules.probe(not unlabelled) if parts.locks else None
        locks = LockSets().updated_for(self._locks_in(plan), now)
        if parts.locks and not self.lock_problem:
            script += lock_rules.chains(not unlabelled) + locks.script_from(LockSets())
        if parts.holds:  # without labels, the answers to locked devices cannot be told apart
            script += hold_rules.chains(parts.holds_all or bool(unlabelled)) + hold_rules.RENEWAL
        self._count_drops()
        before = nft.generation()
        first = self._enforcing is None and not self._lock.left_behind
        self._lock.take()
        try:
            nft.apply(script)
        except InputError:
            if first:
                self._lock.give_up()
            raise
        if unlabelled:
            log.warning("%s", unlabelled)
        self._tracking, self._links = plan.track, links
        if self._damaged and plan.enforce == self._enforcing:
            log.warning("the nftables table was changed or removed by another program; put it back")
            self._metrics.firewall_repairs.inc()
        if self._enforcing is None:  # a restart cuts no connection that the locks have allowed
            self._locks = locks
        self._keep_locks(locks)
        self._enforcing, self._contents, self._damaged = plan.enforce, contents, False
        self._totals = dict.fromkeys(rules.COUNTERS, 0)
        self._parts = parts
        self._lease_due = now + hold_rules.RENEWAL_SECONDS
        self.hold_problem = hold_rules.add_queue_rule() if parts.holds else None
        self._outline, self._intact_at = None, before + 1 + (parts.holds and not self.hold_problem)
        # Each version of nft words a listing its own way, so we compare with nft's own.
        outline = nft.read_listing(nft.list_table("--terse")).outline
        if nft.generation() == self._intact_at:
            self._outline = outline

    def _inspect(self) -> None:
        generation = nft.generation()
        if not nft.table_exists():
            self._damaged = True
            return
        found = nft.read_listing(nft.list_table())
        self._contents.note_drops(found.packets)
        same_rules = self._outline in (None, found.outline)
        same_locks = self._locks.agree_with(found.packets)
        if same_rules and same_locks and self._contents.agree_with(found.packets, time.monotonic()):
            self._intact_at = generation
        else:
            self._damaged = True

    def _count_drops(self) -> None:
        if self._enforcing:
            for action, known in self._totals.items():
                self._totals[action] = total = nft.packets_counted(action)
                added = total - known if total >= known else total  # a total that fell was reset
                self._metrics.packets_dropped.labels(action).inc(added)
