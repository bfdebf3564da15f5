"""Runs the detector's training, and its tests of peers, off the verdict path."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.detectors.protocols import TracksOrigins
from fogward_core.detectors.trust import DISTRUSTED_BELOW
from fogward_core.jobs import HasJobs, catch_up
from fogward_core.node import Node

POLL_SECONDS = 0.25
REST_FACTOR = 4  # so that jobs take at most a fifth of a core, however many are due

_Result = TypeVar("_Result")


class BackgroundTrainer:
    """Runs the detector's jobs one at a time in a thread, and rests between them."""

    def __init__(self, node: Node, metrics: AgentMetrics) -> None:
        self._node = node  # whose detector may be replaced
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "trainer")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the jobs. Enter it before the first verdict, so that saved summaries count."""
        catch_up(self._node.detector)
        self._metrics.distrusted.set_function(self._distrusted)
        self._metrics.lowest_trust.set_function(lambda: min(self._trusts(), default=1.0))
        with self._thread:
            async with self._metrics.problems.looping("training", self._work):
                yield

    async def run(self, work: Callable[[], _Result]) -> _Result:
        """Runs `work` in the trainer's thread, after whatever is under way there."""
        with self._metrics.jobs.time():
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _distrusted(self) -> int:
        return sum(weight < DISTRUSTED_BELOW for weight in self._trusts())

    def _trusts(self) -> list[float]:
        detector = self._node.detector
        trusts = list(detector.trust.values()) if isinstance(detector, TracksOrigins) else []
        return [trust.weight for trust in trusts]

    async def _work(self) -> None:
        while True:
            began = time.monotonic()
            if isinstance(detector := self._node.detector, HasJobs) and (job := detector.job()):
                finish = await self.run(job)
                finish()
            await asyncio.sleep(max(REST_FACTOR * (time.monotonic() - began), POLL_SECONDS))
