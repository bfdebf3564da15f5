"""What every source is handed: the way into the queue, and its own counters."""

import asyncio
import logging
import time

from fogward_agent.runtime.logs import Complaints
from fogward_agent.runtime.metrics import Metrics
from fogward_agent.sources.queue import FlowQueue, QueuedFlows, QueueItem
from fogward_core.base.flows import FlowBatch

QUEUE_IS_FULL = "the queue is full; see queue_flows and queue_bytes"
_ROOM_POLL_SECONDS = 0.005


class Source:
    def __init__(self, name: str, inbox: FlowQueue, metrics: Metrics) -> None:
        self.name = name
        self.note = ""  # what the source is waiting for, if anything; the operator sees it
        self.read = self.skipped = self.lost = 0
        self._last_record: float | None = None
        self._inbox = inbox
        self._metrics = metrics
        self._complaints = Complaints(logging.getLogger(__name__))
        for outcome in ("read", "skipped", "lost"):
            metrics.source_records.labels(name, outcome)
        metrics.source_age.labels(name).set_function(lambda: self.age or 0.0)

    @property
    def age(self) -> float | None:
        """Seconds since the last record, if there was one."""
        return None if self._last_record is None else time.monotonic() - self._last_record

    def count_read(self, count: int) -> None:
        self.read += count
        self._last_record = time.monotonic()
        self._metrics.source_records.labels(self.name, "read").inc(count)

    def count_skipped(self, count: int) -> None:
        self.skipped += count
        self._metrics.source_records.labels(self.name, "skipped").inc(count)

    def count_lost(self, count: int) -> None:
        self.lost += count
        self._metrics.source_records.labels(self.name, "lost").inc(count)

    def offer(self, flows: FlowBatch, seen_here: bool = False) -> None:
        """Never waits. What the queue has to shed is counted as lost."""
        if len(flows):
            self.count_read(len(flows))
            reports = QueuedFlows(flows, time.monotonic(), seen_here=seen_here)
            self._inbox.offer(self.name, reports, self._shed)

    async def room(self) -> None:
        """For a source that can wait, such as a file: returns once its flows have been taken."""
        await asyncio.sleep(0)
        while self._inbox.has_waiting(self.name):  # noqa: ASYNC110
            await asyncio.sleep(_ROOM_POLL_SECONDS)

    def count_shed(self, arrival: QueueItem) -> None:
        reports = len(arrival.flows) if isinstance(arrival, QueuedFlows) else 0
        self._metrics.reports_shed.inc(reports)
        self.count_lost(reports)

    def skip(self, count: int, why: object) -> None:
        """Records that arrived and could not be used."""
        self.count_skipped(count)
        self._complaints.warn(f"{self.name} skipped input", why)

    def lose(self, count: int, why: object) -> None:
        """Records that never arrived, or found no room."""
        self.count_lost(count)
        self._complaints.warn(f"{self.name} lost records", why)

    def _shed(self, arrival: QueueItem) -> None:
        self.count_shed(arrival)
        self._complaints.warn(f"{self.name} lost records", QUEUE_IS_FULL)
