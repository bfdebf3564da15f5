"""Tells the operator, through Apprise, of what devices do and of what ails the agent."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from fogward_agent.config.settings import Settings
from fogward_agent.history.orders import current_call
from fogward_agent.notify.apprise_process import AppriseProcess
from fogward_agent.notify.endpoints import read_endpoints
from fogward_agent.notify.events import EventJson
from fogward_agent.notify.messages import Composer
from fogward_agent.notify.news import News, Priority
from fogward_agent.notify.outages import AGENT, FIREWALL, LISTS, LOCKS, Fault, OutageTracker
from fogward_agent.notify.outbox_saver import OutboxSaver
from fogward_agent.notify.repeats import RepeatFilter
from fogward_agent.notify.sender import EndpointSender
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.sanctions import EXPIRED
from fogward_proto.runtime.tasks import background

WATCH_SECONDS = 1.0
MAX_DYING_SECONDS = 5.0  # by which a last message may put off the restart

_PRIORITIES = {
    "alert": Priority.ALERT,
    "new-device": Priority.NEW_DEVICE,
    "lock-suggested": Priority.LOCK_SUGGESTED,
    "locked": Priority.LOCKED,
}


class Notifier:
    """Picks the events that are news, and puts them in each endpoint's backlog.

    It runs around the parts that guard, so that it can tell when they fail to start or crash.
    Once they exist, give `hear` the events, and set `faults` to what says why they do not work.
    """

    def __init__(self, node: Node, settings: Settings, metrics: AgentMetrics) -> None:
        self.faults: Callable[[], Mapping[str, Fault]] | None = None
        self._node, self._settings, self._metrics = node, settings, metrics
        self._saver = OutboxSaver(settings.state_dir, metrics.problems)
        self._outbox = self._saver.outbox
        self._repeats = RepeatFilter(self._outbox.sanctions)
        self._outages = OutageTracker(self._outbox.outages)
        self._apprise = AppriseProcess()
        self._senders: list[EndpointSender] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self._outbox.running:
            self._tell(self._outages.restarted(time.time()))
        self._outbox.running = True
        await self._saver.save()
        try:
            async with self._metrics.problems.retrying("notify", self._sending):
                yield
            self._outbox.running = False
        except Exception as error:
            await self._tell_of_crash(error)
            raise
        finally:
            await self._saver.save()

    def hear(self, event: EventJson) -> None:
        """Takes an entry of the event log, and returns at once."""
        is_ordered = current_call.get() is not None  # as when `undo` puts a sanction back
        if priority := _PRIORITIES.get(event["event"]):
            self._tell([News.of_event(event, priority)])
        elif event["event"] == "sanction" and event["kind"] and not is_ordered:
            is_local = bool(event["mac"]) or identify(event["host"], self._node.site).local
            if (repeats := self._repeats.admit(event, is_local)) is not None:
                priority = Priority.SANCTION if is_local else Priority.OUTSIDE_HOST
                self._tell([News.of_event(event, priority, repeats)])
        elif event["event"] == "release" and event["reason"] != EXPIRED:
            # Whoever released it believes it clean, and wants to hear if it is not.
            was_told = self._repeats.forget(event["mac"] or event["host"])
            if was_told:
                self._saver.changed()

    def _tell(self, news: Iterable[News]) -> None:
        for each in news:
            for backlog in self._outbox.backlogs.values():
                backlog.add(each)
            for sender in self._senders:
                sender.wake()
            self._saver.changed()

    @asynccontextmanager
    async def _sending(self) -> AsyncIterator[None]:
        endpoints = read_endpoints(self._settings)
        self._outbox.assign(each.fingerprint for each in endpoints)
        shared = self._apprise, self._composer, self._metrics, self._saver.changed
        self._senders = [
            EndpointSender(each, self._outbox.backlogs[each.fingerprint], *shared)
            for each in endpoints
        ]
        loops = (each.run() for each in self._senders)
        async with background(self._saver.run(), self._watch(), *loops):
            yield

    def _composer(self) -> Composer:
        firewall_fails = self.faults is not None and FIREWALL in self.faults()
        problems = dict(self._metrics.problems.listed())
        failures = firewall_fails, LOCKS in problems, LISTS in problems
        return Composer(self._node.name, self._settings.console_url, *failures)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if self.faults:
                self._tell(self._outages.observe(self.faults(), time.monotonic(), time.time()))

    async def _tell_of_crash(self, error: Exception) -> None:
        # The text of an unforeseen error may quote anything, and is in the log.
        cause = error if isinstance(error, InputError) else f"it crashed ({type(error).__name__})"
        self._tell(self._outages.begin(AGENT, f"the agent has stopped: {cause}", time.time()))
        await self._saver.save()
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_DYING_SECONDS):
                sends = (each.send() for each in self._senders)
                await asyncio.gather(*sends, return_exceptions=True)
