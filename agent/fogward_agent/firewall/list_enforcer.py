"""Keeps the kernel's table of listed destinations in step with the node."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fogward_agent.firewall.enforcer import CHECK_SECONDS
from fogward_agent.firewall.list_plan import RENEWAL_SECONDS, ListedState, ListPlanner
from fogward_agent.firewall.list_table import ListTable
from fogward_agent.notify.outages import LISTS
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_proto.runtime.waiting import wait_for_event


class ListEnforcer:
    """The task that does for listed destinations what `Enforcer` does for sanctions.

    It has a thread of its own, so no sanction waits for a list. The table exists only while
    `is_wanted`, which is asked anew before each change, as `fogward panic` may have come between.
    """

    def __init__(
        self, is_wanted: Callable[[], bool], state: Callable[[], ListedState], metrics: AgentMetrics
    ) -> None:
        self.problem: str | None = None
        self._is_wanted, self._state, self._metrics = is_wanted, state, metrics
        self._table, self._planner = ListTable(metrics), ListPlanner()
        self._thread = ThreadPoolExecutor(1, "lists")
        self._has_table = self._is_running = False
        self._wake, self._in_step = asyncio.Event(), asyncio.Condition()
        self._asked, self._served = 1, 0  # changes; the first is whatever was restored

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._metrics.problems.looping("the lists' task", self._keep_in_step):
                yield
        finally:
            # With one thread, the removal comes after any change that a stop has interrupted.
            if self._has_table:
                await asyncio.shield(self._attempt(self._table.remove))
            self._thread.shutdown(wait=False)

    def changed(self) -> None:
        self._asked += 1
        self._wake.set()

    async def catch_up(self) -> bool:
        """Returns once the kernel has every change so far, other than the bulk of a blocklist.

        It also returns if the attempt has failed. The result is whether it had to wait.
        """
        asked, before = self._asked, self._served
        async with self._in_step:
            await self._in_step.wait_for(lambda: self._served >= asked or not self._is_running)
        return before < asked

    async def _keep_in_step(self) -> None:
        self._is_running, is_loading = True, False
        next_check = next_renewal = 0.0
        try:
            while True:
                self._wake.clear()
                is_due = False
                if (now := time.monotonic()) >= next_check:
                    next_check = now + CHECK_SECONDS
                    is_due = bool(self.problem) or self._has_table != self._is_wanted()
                    if self._has_table and not is_due:
                        is_intact = await self._attempt(lambda: self._table.is_intact(now))
                        is_due = not is_intact or now >= next_renewal
                if is_due or is_loading or self._served < self._asked:
                    asked, next_renewal = self._asked, now + RENEWAL_SECONDS
                    is_loading = await self._follow(is_news=is_due or self._served < asked)
                    await self._serve(asked)
                if not is_loading:
                    await wait_for_event(self._wake, next_check - time.monotonic())
        finally:
            self._is_running = False
            await self._serve(self._served)

    async def _follow(self, is_news: bool) -> bool:
        """Takes the table one step, and returns whether a list is still being loaded."""
        if not self._is_wanted():
            if self._has_table:
                await self._attempt(self._table.remove)
                self._has_table, self._planner = bool(self.problem), ListPlanner()
            return False
        state = self._state() if is_news or not self._has_table else None
        self._has_table = True

        def step() -> bool:
            plan = self._planner.plan(state, time.monotonic()) if state else None
            return not self._table.follow(plan, time.monotonic())

        if (is_loading := await self._attempt(step, is_last=False)) is None and self._is_wanted():
            state = self._state()  # most likely the table has just been flushed
            is_loading = await self._attempt(step)
        return bool(is_loading)

    async def _attempt(self, work: Callable[[], bool | None], is_last: bool = True) -> bool | None:
        """Returns None if the work failed, which on the last attempt becomes a problem."""
        result = problem = None
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except InputError as error:
            if not is_last:
                return None
            self._metrics.firewall_errors.inc()
            problem = f"the kernel's table of listed destinations is out of step: {error}"
        self.problem = problem
        self._metrics.problems.report(LISTS, problem)
        return result

    async def _serve(self, asked: int) -> None:
        async with self._in_step:
            self._served = asked
            self._in_step.notify_all()
