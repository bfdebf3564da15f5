"""The base class of every source of flows, names or labels."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Self

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.sources.queue import FlowQueue, QueuedFlows, QueuedNames, QueueItem
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.formats.replies import ReplyMatcher
from fogward_core.node import Node
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.tasks import background

_QUEUE_IS_FULL = "the queue is full; see queue_flows and queue_bytes"
_TOO_MANY_NAMES = "names came faster than they were taken in"
_DRAIN_POLL_SECONDS = 0.005


@dataclass(frozen=True, slots=True)
class SourceContext:
    """The parts of the agent that a source may use."""

    settings: Settings
    node: Node
    queue: FlowQueue
    metrics: AgentMetrics
    keyring: Keyring | None = None


class Source:
    """Something that brings the agent flows, names or labels, such as conntrack or a log.

    A subclass sets `name`, and implements `run`, which passes flows to `offer` until it is
    cancelled. One that must first take a port overrides `opened` instead. This class keeps the
    counters that `fogward status` and the metrics show, and restarts a source that fails.
    """

    name: str
    problem_name = ""  # under which `fogward status` lists its failure, if not its name
    reads_flows = False  # whether the agent is blind to some traffic while it has a `failure`
    is_input = True  # or else it only carries the node's events away
    is_live = False  # whether it stamps its flows by this host's clock

    def __init__(self, context: SourceContext) -> None:
        self.context = context
        self.note = ""  # what the source is waiting for, if anything; the operator sees it
        self.read = self.skipped = self.lost = 0
        self.last_skip = ""
        self._last_record: float | None = None
        self._replies = ReplyMatcher()
        self._warnings = ThrottledLog(logging.getLogger(__name__))
        self._records = {
            outcome: context.metrics.source_records.labels(self.name, outcome)
            for outcome in ("read", "skipped", "lost")
        }
        context.metrics.source_age.labels(self.name).set_function(lambda: self.age or 0.0)

    @classmethod
    def instances(cls, context: SourceContext) -> list[Self]:
        """The sources of this class that the settings ask for."""
        return [cls(context)]

    async def run(self) -> None:
        """Reads until it is cancelled."""
        raise NotImplementedError

    def opened(self) -> AbstractAsyncContextManager[object]:
        """Runs the source for the length of the block. Raises InputError if it cannot start."""
        return background(self.run())

    def running(self) -> AbstractAsyncContextManager[object]:
        """As `opened`, but a failure is reported as a problem, and the source is tried again."""
        return self.context.metrics.problems.retrying(self.problem_name or self.name, self.opened)

    @property
    def failure(self) -> str | None:
        """Why it cannot read, if it cannot."""
        return dict(self.context.metrics.problems.listed()).get(self.problem_name or self.name)

    @property
    def status_note(self) -> str:
        """Its note, or else why nothing of what it has been sent was of use."""
        is_useless = self.last_skip and not self.read
        return self.note or (
            f"everything so far was skipped: {self.last_skip}" if is_useless else ""
        )

    @property
    def reaches_broker(self) -> bool:
        return False

    def announce(self, event: str) -> None:
        """Publishes an event of the node, if this source has a way back."""

    @property
    def age(self) -> float | None:
        """Seconds since the last record, if there was one."""
        return None if self._last_record is None else time.monotonic() - self._last_record

    def offer(self, flows: FlowBatch, seen_here: bool = False) -> None:
        """Queues flows for a verdict, without waiting. What the queue sheds is counted as lost.

        `seen_here` says that the gateway read their MACs off the packets itself.
        """
        if len(flows):
            self.count_read(len(flows))
            queued = QueuedFlows(self._replies.orient(flows), time.monotonic(), seen_here=seen_here)
            self.context.queue.offer(self.name, queued, self._on_shed)

    def offer_names(self, names: Sequence[NameRecord]) -> None:
        """Queues names. They reach the node before any flow that is offered after them."""
        if names and self.context.settings.read_names:
            self.count_read(len(names))
            self.context.queue.offer(self.name, QueuedNames(names), self._on_shed)

    async def drained(self) -> None:
        """Returns once its flows have left the queue. A source that can wait then loses none."""
        await asyncio.sleep(0)
        while self.context.queue.has_waiting(self.name):  # noqa: ASYNC110
            await asyncio.sleep(_DRAIN_POLL_SECONDS)

    def skip(self, count: int, why: object) -> None:
        """Counts and logs records that arrived and could not be used."""
        self.count_skipped(count)
        self.last_skip = str(why)
        self._warnings.warn(f"{self.name} skipped input", why)

    def lose(self, count: int, why: object) -> None:
        """Counts and logs records that never arrived, or found no room."""
        self._count_lost(count)
        self._warnings.warn(f"{self.name} lost records", why)

    def count_read(self, count: int) -> None:
        self.read += count
        self._last_record = time.monotonic()
        self._records["read"].inc(count)

    def count_skipped(self, count: int) -> None:
        self.skipped += count
        self._records["skipped"].inc(count)

    def _count_lost(self, count: int) -> None:
        self.lost += count
        self._records["lost"].inc(count)

    def _count_shed(self, item: QueueItem) -> str:
        """Returns why it was shed."""
        if isinstance(item, QueuedNames):
            self._count_lost(len(item.names))
            return _TOO_MANY_NAMES
        reports = len(item.flows) if isinstance(item, QueuedFlows) else 0
        self.context.metrics.reports_shed.inc(reports)
        self._count_lost(reports)
        return _QUEUE_IS_FULL

    def _on_shed(self, item: QueueItem) -> None:
        self._warnings.warn(f"{self.name} lost records", self._count_shed(item))
