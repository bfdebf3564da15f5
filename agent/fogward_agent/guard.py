"""Passes every change of a sanction on to the event log, the store and the firewall."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

from fogward_agent.config.settings import Settings
from fogward_agent.firewall.enforcer import Enforcer
from fogward_agent.firewall.list_guard import ListGuard
from fogward_agent.firewall.plan import FirewallPlan
from fogward_agent.history.orders import Order, OrderBook
from fogward_agent.history.recorder import History
from fogward_agent.notify.events import EventJson, EventLog
from fogward_agent.notify.outages import LOCKS
from fogward_agent.runtime.metrics import ACTIONS, SANCTIONS, AgentMetrics
from fogward_agent.site.monitor import SiteMonitor
from fogward_agent.store.mode import Mode, ModeSwitch
from fogward_agent.store.saver import StateSaver
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.base.notices import Notice
from fogward_core.locks.permits import ActiveLock
from fogward_core.node import Node
from fogward_core.response.sanctions import SanctionEvent
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
PRESENCE_SECONDS = 60.0
FULL_TABLE_SECONDS = 3600.0  # for which an overflow is listed as a problem


class Guard:
    """The part of the agent that acts on what the node decides and what an operator orders.

    It reports each event, has the sanctions saved and keeps the firewall in step with them. It also
    runs the node's timers and follows changes to the site. An operator's order returns once it is
    saved and the kernel has it, or one of the two has failed.
    """

    def __init__(
        self,
        node: Node,
        site_monitor: SiteMonitor,
        saver: StateSaver,
        settings: Settings,
        metrics: AgentMetrics,
        announce: Callable[[str], None],
    ) -> None:
        self.node = node
        self.event_log = EventLog(node.name, metrics, announce, node.inventory.name_of)
        self.orders = OrderBook()
        self.history = History(settings.state_dir, node.site, metrics.problems, lambda: self.mode)
        self.event_log.listeners.append(self.history.add_event)
        self.orders.listeners.append(self.history.add_order)
        self._site_monitor = site_monitor
        self._responder = node.responder
        self.saver = saver
        self._track = settings.reads_conntrack
        self._names = settings.read_names
        self._simulated = settings.simulated
        self._switch = ModeSwitch(settings.state_dir, settings.mode, metrics.problems)
        self._enforcer = Enforcer(self._plan, settings.state_dir, metrics)
        self.lists = ListGuard(
            node, site_monitor, self._enforcer, self._may_drop, settings.state_dir, metrics
        )
        self._revision = self._responder.revision
        self._lock_revision = node.locks.revision
        self._problems, self._evictions = metrics.problems, 0
        self._problems.listeners.append(self._hear_problem)
        node.enforcing = self._switch.read() == "enforce"
        metrics.enforcing.set_function(lambda: node.enforcing)
        metrics.devices_sanctioned.set_function(self._sanctioned_devices)
        for action in SANCTIONS:
            metrics.sanctions_active.labels(action).set_function(partial(self._in_force, action))
        for cap, (_, limit) in self._responder.caps.items():
            metrics.cap_limit.labels(cap).set(limit)
            metrics.cap_used.labels(cap).set_function(partial(self._used, cap))

    @property
    def mode(self) -> Mode:
        return "enforce" if self.node.enforcing else "observe"

    @property
    def enforcer(self) -> Enforcer:
        return self._enforcer

    @property
    def firewall_problem(self) -> str | None:
        return self._enforcer.problem or self.lists.problem

    async def dropped(self) -> Mapping[str, int]:
        """Returns the packets that each sanction has stopped, by its MAC or else its host."""
        return await self._enforcer.dropped()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # What ran out while the agent was down must not reach the kernel again.
        self.report(self._responder.tick(time.monotonic()) + self._responder.reconsider())
        async with (
            self.history.running(),
            self._enforcer.running(),
            self.lists.running(),
            background(
                self._tick(),
                self._site_monitor.watch_site(),
                self._watch_blocked_devices(),
                self._site_monitor.watch_neighbours(self._site_changed),
            ),
        ):
            yield

    def hear(self, flows: FlowBatch) -> None:
        """Learns who is on the gateway's links, from flows that the gateway saw itself."""
        self._site_monitor.read_neighbours()  # a device asks for its router before its first flow
        self.node.senders.hear(flows, time.time(), time.monotonic())

    def hear_names(self, names: Sequence[NameRecord]) -> None:
        """Learns who is on the site if that is simulated, and so has no neighbour table."""
        if self._simulated:
            self._site_monitor.take_stated_macs(names)

    def report(
        self, events: Sequence[SanctionEvent], notices: Sequence[Notice] = ()
    ) -> list[EventJson]:
        """Logs events and notices. If sanctions changed, wakes the saver and the firewall."""
        for notice in notices:
            self.event_log.record(notice, self.mode)
        entries = [self.event_log.record(event, self.mode) for event in events]
        if self._revision != self._responder.revision:
            self._revision = self._responder.revision
            is_short = self._responder.policy.is_short
            self.saver.note_sanctions(bool(events) and all(is_short(e.sanction) for e in events))
            self._enforcer.changed()
        if self._lock_revision != (revision := self.node.locks.revision):
            self._lock_revision = revision
            self._enforcer.changed()
        self.lists.note_changes()
        return entries

    def block(self, host: str, seconds: float, why: str) -> list[SanctionEvent]:
        """Blocks a host for an operator. Follow it with `complete_order`."""
        self._site_monitor.read_neighbours()
        return self._responder.block(host, seconds, why, time.time(), time.monotonic())

    async def set_mode(self, mode: Mode) -> None:
        log.info("an operator set the mode to %s", mode)
        try:
            self._switch.override(mode)
        finally:
            self._enter(mode)
            await self.complete_order()

    async def complete_order(
        self, events: Sequence[SanctionEvent] = (), *, learning: bool = False
    ) -> list[EventJson]:
        """Reports an order's events, and waits for the disk and the firewall.

        With `learning`, the model, the habits and the profiles are saved too.
        """
        entries = self.report(events)
        self.saver.queue_new_labels()
        await asyncio.gather(self._settle(), self.saver.save_order(learning))
        return entries

    async def _settle(self) -> None:
        await self._enforcer.settle()
        await self.lists.catch_up()

    def _may_drop(self) -> bool:
        return self._switch.read() == "enforce" and not self._simulated

    def _enter(self, mode: Mode) -> None:
        self.node.enforcing = mode == "enforce"
        self._enforcer.changed()

    def _site_changed(self) -> None:
        self.report(self._responder.reconsider())
        self._enforcer.changed()

    async def _tick(self) -> None:
        while True:
            if self.mode != (mode := self._switch.read()):
                self._enter(mode)
                by = "somebody who ran fogward panic or edited mode.json"
                self.orders.add(Order(f"Set the mode to {mode}.", by, subjects=frozenset({"mode"})))
            self.report(self.node.tick(time.monotonic()), self.node.take_notices())
            self.report((), self.node.inventory.take_notices())
            self.saver.queue_new_labels()
            self._report_evictions()
            await asyncio.sleep(TICK_SECONDS)

    def _report_evictions(self) -> None:
        if self._evictions == self._responder.evictions:
            return
        self._evictions, until = self._responder.evictions, time.monotonic() + FULL_TABLE_SECONDS
        self._problems.report(
            "the table of sanctions",
            "the table of sanctions has filled up, most likely with forged addresses, so the "
            "sender with the most entries has lost some. `fogward sanctions` shows the rest",
            lasts=lambda: time.monotonic() < until,
        )

    async def _watch_blocked_devices(self) -> None:
        """Notes which blocked devices are still there. Only their dropped packets show it."""
        before: Mapping[str, int] = {}
        while True:
            since = time.monotonic()
            await asyncio.sleep(PRESENCE_SECONDS)
            has_macs = any(each.sanction.mac for each in self._responder.standing(since))
            counts = await self._enforcer.dropped_from_macs() if has_macs else {}
            for mac, count in counts.items():
                if count != before.get(mac, 0):
                    self.node.site.bindings.hear(mac, since)
            before = counts

    def _plan(self) -> FirewallPlan:
        site, now = self.node.site, time.monotonic()
        enforce = self._may_drop()
        return FirewallPlan(
            enforce=enforce,
            standing=self._responder.standing(now),
            exempt=self._responder.exemptions.networks(),
            local=site.local_ranges,
            lifelines=self._site_monitor.lifelines,
            track=self._track,
            names=self._names,
            locks=self._locks_to_enforce(enforce),
            hold_all_answers=self.node.listed.sources.has_names,
        )

    def _locks_to_enforce(self, enforce: bool) -> Sequence[ActiveLock]:
        """None while the gateway's DNS answers go unread, as a lock would then strand a device."""
        locks = self.node.locks.in_force() if enforce else []
        if not locks:
            why = None
        elif not (self._track and self._names):
            why = f"{'read_names' if self._track else 'conntrack'} is off. Set it to true"
        else:
            has_failed = "names" in dict(self._problems.listed())
            why = "the source of names has failed" if has_failed else None
        text = f"locks only report, as they need the DNS answers that pass the gateway, and {why}"
        self._problems.report(LOCKS, text if why else None)
        return () if why else locks

    def _hear_problem(self, part: str, _: str | None) -> None:
        if part == "names":
            self._enforcer.changed()

    def _used(self, cap: str) -> int:
        return self._responder.caps[cap][0]

    def _sanctioned_devices(self) -> int:
        standing = self._responder.standing(time.monotonic())
        return sum(each.local and not each.sanction.by_operator for each in standing)

    def _in_force(self, action: str) -> int:
        standing = self._responder.standing(time.monotonic())
        return sum(ACTIONS[each.sanction.action] == action for each in standing)
