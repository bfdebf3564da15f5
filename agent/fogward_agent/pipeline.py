"""The way from the queue through the node to the guard."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np
from cachetools import FIFOCache

from fogward_agent.guard import Guard
from fogward_agent.runtime.metrics import ACTIONS, AgentMetrics
from fogward_agent.sources.queue import (
    FlowQueue,
    QueuedFlows,
    QueuedNames,
    QueueItem,
    is_out_of_step,
)
from fogward_core.base.flows import FlowBatch
from fogward_core.base.verdicts import Labels
from fogward_core.detectors.protocols import Pretrained
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.tasks import background

MERGE_BYTES = 240_000  # about 2,000 reports; more would save little time, and take 1 MB a thousand
DEEP_MERGE_BYTES = 2**15  # a deep model is slow, and commands and peers wait for each batch
MAX_AFFECTED = 4096  # addresses; nobody takes them while no answer is held
GATHER_SECONDS = 0.005
# From one batch to the next, unless flows are left waiting. A trickle then shares the fixed cost.
BATCH_INTERVAL_SECONDS = 0.01


class VerdictLoop:
    """Feeds the node the names, flows and labels in the queue, and passes on what it decides.

    A batch has a fixed cost, so all that waits is judged at once.
    """

    def __init__(
        self, queue: FlowQueue, guard: Guard, metrics: AgentMetrics, has_live_source: bool
    ) -> None:
        self._queue = queue
        self._guard = guard
        self._node = guard.node
        self._metrics = metrics
        self._has_live_source = has_live_source
        self._drift_alarms = self._node.detector.drift_alarms
        self._checked: object = None
        self._deep: Pretrained | None = None
        self._affected = FIFOCache[bytes, None](MAX_AFFECTED)
        self._warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)
        self._verdict_counts = [metrics.verdicts.labels(action) for action in ACTIONS]
        metrics.queue_flows.set_function(lambda: queue.flows)
        metrics.queue_bytes.set_function(lambda: queue.bytes)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background(self._work()):
            yield
        self.drain()

    def drain(self) -> None:
        while self._queue:
            self._step()

    def take_names(self) -> list[bytes]:
        """Gives the node all names that have come, ahead of the flows that wait.

        Returns the addresses of the devices whose names may have changed the firewall's plan since
        the last call.
        """
        self._observe(self._queue.take(0))
        affected = list(self._affected)
        self._affected.clear()
        return affected

    async def _work(self) -> None:
        while True:
            await self._queue.filled.wait()
            await self._gather()
            began, has_flows = time.monotonic(), self._queue.flows > 0
            self._step()
            if has_flows and not self._queue:  # names alone must not delay the flows behind them
                await asyncio.sleep(began + BATCH_INTERVAL_SECONDS - time.monotonic())

    async def _gather(self) -> None:
        """Lets in what already waits in a socket, which yields only so much at a time."""
        deadline = time.monotonic() + GATHER_SECONDS
        queue, seen = self._queue, 0
        while queue.bytes > seen and time.monotonic() < deadline:
            seen = queue.bytes
            for _ in range(2):  # a turn runs this task before it reads
                await asyncio.sleep(0)

    def _step(self) -> None:
        deep = self._deep_model()
        arrivals = self._queue.take(DEEP_MERGE_BYTES if deep else MERGE_BYTES)
        self._observe(arrivals)
        reports: dict[bool, list[QueuedFlows]] = {False: [], True: []}
        for each in arrivals:
            if isinstance(each, QueuedFlows):
                is_off = self._has_live_source and is_out_of_step(each.flows.observed, time.time())
                reports[is_off].append(each)
        for out_of_step, alike in reports.items():
            if alike:
                self._judge(alike, out_of_step)
        if deep and deep.unjudged:
            self._metrics.unjudged.inc(deep.unjudged)
            self._warnings.warn(f"{deep.name} failed, so flows were allowed", deep.failure)
            deep.unjudged = 0
        if labels := [each for each in arrivals if isinstance(each, Labels)]:
            self._teach(labels)
        self._guard.saver.queue_new_labels()
        alarms = self._node.detector.drift_alarms
        self._metrics.drift_alarms.inc(max(alarms - self._drift_alarms, 0))
        self._drift_alarms = alarms

    def _deep_model(self) -> Pretrained | None:
        if (deciding := self._node.deciding) is not self._checked:  # a protocol is slow to check
            self._checked = deciding
            self._deep = deciding if isinstance(deciding, Pretrained) else None
        return self._deep

    def _observe(self, arrivals: list[QueueItem]) -> None:
        names = [name for each in arrivals if isinstance(each, QueuedNames) for name in each.names]
        if names:
            node = self._node
            before = node.locks.revision, node.listed.revision
            self._guard.hear_names(names)
            self._guard.report((), node.observe_names(names, time.monotonic()))
            if before != (node.locks.revision, node.listed.revision):
                for device in {each.device for each in names}:
                    self._affected.update(dict.fromkeys([device, *node.site.keys_of(device)]))

    def _judge(self, arrivals: list[QueuedFlows], out_of_step: bool) -> None:
        metrics = self._metrics
        if seen_here := [each.flows for each in arrivals if each.seen_here]:
            self._guard.hear(FlowBatch.concat(seen_here))
        flows = FlowBatch.concat([each.flows for each in arrivals])
        judgement = self._node.judge(flows, time.monotonic(), out_of_step=out_of_step)
        # Events go first, so whoever has a batch's verdicts has its sanctions too.
        self._guard.report(judgement.events, judgement.notices)
        counts = np.bincount(judgement.verdicts.action, minlength=len(ACTIONS))
        for counter, count in zip(self._verdict_counts, counts.tolist(), strict=True):
            counter.inc(count)
        metrics.flows.inc(judgement.new_flows)
        metrics.reports.inc(len(flows))
        start = 0
        for each in arrivals:
            if each.answer:
                each.answer(judgement.verdicts[start : start + len(each.flows)])
            waited = time.monotonic() - each.arrived
            for _ in range(each.messages):
                metrics.latency.observe(waited)
            start += len(each.flows)

    def _teach(self, arrivals: list[Labels]) -> None:
        labels = Labels(
            np.concatenate([each.id for each in arrivals]),
            np.concatenate([each.attack for each in arrivals]),
        )
        self._node.teach(labels, time.monotonic())
