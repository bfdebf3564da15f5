"""Sends one endpoint its news, and tries again until that works."""

import asyncio
import time
from collections.abc import Callable

from fogward_agent.notify.apprise_process import AppriseProcess
from fogward_agent.notify.endpoints import NotifyEndpoint
from fogward_agent.notify.messages import Composer
from fogward_agent.notify.news import Priority
from fogward_agent.notify.outbox import Backlog
from fogward_agent.notify.rate_limit import STORM_SUBJECTS, MessageRateLimit
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_proto.runtime.waiting import wait_for_event

# A message waits for a lull, so that an alert and its sanction, or a storm's start, go as one.
LULL_SECONDS, MAX_GATHER_SECONDS, MAX_STORM_GATHER_SECONDS = 1.0, 2.0, 4.0
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 2.0, 300.0


class EndpointSender:
    """The task that empties one endpoint's backlog, each time with a single message.

    A failure is a problem and a metric, and never itself news.
    """

    def __init__(
        self,
        endpoint: NotifyEndpoint,
        backlog: Backlog,
        apprise: AppriseProcess,
        composer: Callable[[], Composer],
        metrics: AgentMetrics,
        on_sent: Callable[[], None],
    ) -> None:
        self._endpoint, self._backlog, self._apprise = endpoint, backlog, apprise
        self._composer, self._on_sent = composer, on_sent
        self._problems, self._part = metrics.problems, f"notify {endpoint.position}"
        label = str(endpoint.position)
        self._sent = metrics.notifications.labels(label, "sent")
        self._failed = metrics.notifications.labels(label, "failed")
        metrics.notifications_waiting.labels(label).set_function(lambda: len(backlog.waiting))
        self._limit = MessageRateLimit()
        self._added, self._one_at_a_time = asyncio.Event(), asyncio.Lock()

    def wake(self) -> None:
        self._added.set()

    async def run(self) -> None:
        if not (result := await self._apprise.check(self._endpoint)).valid:
            text = f"notify: {self._endpoint} gets no notifications: {result.cause}"
            return self._problems.report(self._part, f"{text}. Correct it, and restart the agent")
        pause = MIN_RETRY_SECONDS
        while True:
            await self._until_due()
            async with self._apprise.held():
                if pause == MIN_RETRY_SECONDS:
                    await self._gather()
                is_sent = await self.send()
            if not is_sent:
                await asyncio.sleep(pause)
            pause = MIN_RETRY_SECONDS if is_sent else min(2 * pause, MAX_RETRY_SECONDS)

    async def send(self) -> bool:
        """Tries once to send all that waits, and returns whether it went."""
        async with self._one_at_a_time:
            return await self._send()

    async def _send(self) -> bool:
        if not (batch := self._backlog.copied()).waiting:
            return True
        message = self._composer().compose(batch.waiting.values(), batch.omitted)
        result = await self._apprise.send(self._endpoint, message)
        (self._failed if result.cause else self._sent).inc()
        retry = "" if result.sent else "The agent keeps trying. "
        text = f"notify: {self._endpoint} fails: {result.cause}. {retry}"
        self._problems.report(self._part, result.cause and f"{text}Try `fogward notify --test`")
        if result.sent:
            self._limit.record(_highest(batch), _is_storm(batch), time.monotonic())
            self._backlog.remove(batch)
            self._on_sent()
        return result.sent

    async def _until_due(self) -> None:
        while True:
            self._added.clear()
            wait = None
            if self._backlog.waiting:
                wait = self._limit.seconds_to_wait(_highest(self._backlog), time.monotonic())
            if wait == 0:
                return
            await wait_for_event(self._added, wait)

    async def _gather(self) -> None:
        began = time.monotonic()
        while True:
            limit = MAX_STORM_GATHER_SECONDS if _is_storm(self._backlog) else MAX_GATHER_SECONDS
            if (left := began + limit - time.monotonic()) <= 0:
                return
            self._added.clear()
            await wait_for_event(self._added, min(left, LULL_SECONDS))
            if not self._added.is_set():
                return


def _is_storm(backlog: Backlog) -> bool:
    """Lesser news makes no storm, or it could delay the greater."""
    highest = _highest(backlog)
    subjects = {each.subject for each in backlog.waiting.values() if each.priority == highest}
    return len(subjects) >= STORM_SUBJECTS


def _highest(backlog: Backlog) -> Priority:
    return max((each.priority for each in backlog.waiting.values()), default=min(Priority))
