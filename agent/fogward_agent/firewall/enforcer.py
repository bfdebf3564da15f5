"""Keeps the kernel's rules in step with the plan, without holding up the event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from fogward_agent.firewall.plan import FirewallPlan, SetContents
from fogward_agent.firewall.table import FirewallTable
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import wait_for_event

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0
MAX_CHECK_SECONDS = 5.0

T = TypeVar("T")


class Enforcer:
    """The task that keeps the nftables table in step with the plan.

    It asks for a new plan whenever `changed` is called, and checks every few seconds that no other
    program has altered the table. All calls of nft run in one thread of its own. If it cannot make
    the table at the start, it raises InputError; a later failure becomes `problem`, and is retried.
    """

    def __init__(
        self, plan: Callable[[], FirewallPlan], state_dir: Path, metrics: AgentMetrics
    ) -> None:
        self.problem: str | None = None
        self.has_held = asyncio.Event()  # set once a plan has asked for DNS answers to be held
        self._plan = plan
        self._metrics = metrics
        self._table = FirewallTable(state_dir, metrics)
        self._thread: ThreadPoolExecutor | None = None
        self._changed = asyncio.Event()
        self._idle = asyncio.Event()  # no plan is on its way to the kernel
        self._waiting: list[asyncio.Event] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # With one thread, the removal comes after any change that a stop has interrupted.
        self._thread = thread = ThreadPoolExecutor(1, "firewall")
        try:
            plan = self._plan()
            problem = await self._follow(plan)
            if problem and (plan.enforce or plan.track):
                need = "enforce" if plan.enforce else "make the kernel track connections"
                raise InputError(f"cannot {need}: {problem}")
            self._note(problem)
            async with background(self._keep_in_step()):
                yield
        finally:
            self._thread = None
            self._wake(len(self._waiting))
            removal = asyncio.wrap_future(thread.submit(self._table.close))
            thread.shutdown(wait=False)
            try:
                await asyncio.shield(removal)
            except InputError as error:
                log.error("cannot remove the nftables table; its sanctions will expire: %s", error)

    def changed(self) -> None:
        self._changed.set()

    async def settle(self) -> None:
        """Returns once the present plan is in the kernel, or the attempt has failed."""
        if self._thread:
            self._waiting.append(done := asyncio.Event())
            self.changed()
            await done.wait()

    async def catch_up(self) -> bool:
        """As `settle`, but it makes no plan if nothing has changed. Returns whether it waited."""
        if self._changed.is_set():
            await self.settle()
        elif self._idle.is_set():
            return False
        else:
            await self._idle.wait()
        return True

    @property
    def is_enforcing(self) -> bool:
        return self._table.is_enforcing

    @property
    def hold_problem(self) -> str | None:
        """Why the kernel does not hold DNS answers, though the plan asks for it."""
        return self._table.hold_problem

    async def dropped(self) -> Mapping[str, int]:
        """Returns the packets that each sanction has stopped, by its MAC or else its host."""
        return await self._count(SetContents.dropped)

    async def dropped_from_macs(self) -> Mapping[str, int]:
        return await self._count(SetContents.dropped_from_macs)

    async def _count(self, total: Callable[[SetContents], dict[str, int]]) -> Mapping[str, int]:
        return await self._in_thread(lambda: total(self._table.counted())) if self._thread else {}

    async def _keep_in_step(self) -> None:
        next_check = time.monotonic() + CHECK_SECONDS
        while True:
            await wait_for_event(self._changed, next_check - time.monotonic())
            if self._changed.is_set():
                self._changed.clear()
                served = len(self._waiting)
                self._note(await self._follow(self._plan()))
                self._wake(served)
            if (began := time.monotonic()) >= next_check:
                await self._check()
                # Listing a huge table at each change to another must not fill a core.
                pause = min(max(CHECK_SECONDS, 10 * (time.monotonic() - began)), MAX_CHECK_SECONDS)
                next_check = time.monotonic() + pause

    async def _check(self) -> None:
        try:
            is_outdated = await self._in_thread(self._table.needs_building)
            if is_outdated or self.problem or self._table.needs_renewal(time.monotonic()):
                self.changed()  # by a fresh plan, as `fogward panic` may be what removed the table
        except InputError as error:
            self._note(str(error))
            self.changed()

    async def _follow(self, plan: FirewallPlan) -> str | None:
        """Applies a plan, and returns what went wrong, if anything."""
        now = time.monotonic()
        self._idle.clear()
        if plan.parts.holds:
            self.has_held.set()
        try:
            await self._in_thread(lambda: self._table.follow(plan, now))
        except InputError as error:
            return str(error)
        finally:
            self._idle.set()
        return None

    def _note(self, problem: str | None) -> None:
        if problem:
            self._metrics.firewall_errors.inc()
        if problem != self.problem:
            level = logging.ERROR if problem else logging.INFO
            log.log(level, "firewall: %s", problem or "in step again")
        self.problem = problem
        refused = self._table.lock_problem
        self._metrics.problems.report(
            "locks in the kernel", refused and f"locks only report, as {refused}"
        )
        self._metrics.problems.report(
            "the queue of DNS answers",
            self.hold_problem
            and f"DNS answers cannot be held, as {self.hold_problem}. The firewall learns an "
            "address some milliseconds after the device, so a locked device may have to send its "
            "first packet again, and a first packet to a listed domain may pass",
        )
        self._metrics.firewall_in_step.set(problem is None)

    def _wake(self, count: int) -> None:
        for done in self._waiting[:count]:
            done.set()
        del self._waiting[:count]

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
