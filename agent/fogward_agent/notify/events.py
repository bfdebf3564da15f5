"""Tells the log, the broker and the metrics of every sanction, release, alert and drift."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from fogward_agent.runtime.metrics import ACTIONS, AgentMetrics
from fogward_core.base.notices import NameOf, Notice, named
from fogward_core.response.sanctions import SanctionEvent

log = logging.getLogger(__name__)

MAX_NOTICES = 5

EventJson = dict[str, Any]  # the fields of the message Event or Notice in control.proto


class EventLog:
    """Writes each event to the log as JSON, publishes it through `announce`, and counts it.

    A note is only counted. Clean hosts earn notes too, so they wait until somebody asks.
    """

    def __init__(
        self,
        node: str,
        metrics: AgentMetrics,
        announce: Callable[[str], None],
        name_of: NameOf = lambda _: None,
    ) -> None:
        self.notices: deque[EventJson] = deque(maxlen=MAX_NOTICES)  # the newest first
        self.listeners: list[Callable[[EventJson], None]] = []  # each must return at once
        self._node = node
        self._metrics = metrics
        self._announce = announce
        self._name_of = name_of

    def record(self, event: SanctionEvent | Notice, mode: str) -> EventJson:
        entry = named(event.as_json(), self._name_of) | {"time": round(time.time(), 3)}
        self._count(event)
        whole = entry | {"node": self._node, "mode": mode}
        for listener in self.listeners:
            listener(whole)
        if entry["event"] != "note":
            text = json.dumps(whole)
            log.info("%s", text)
            self._announce(text)
            if isinstance(event, Notice):
                self.notices.appendleft(entry)
        return entry

    def _count(self, event: SanctionEvent | Notice) -> None:
        metrics = self._metrics
        match event:
            case SanctionEvent(kind="sanction", sanction=sanction):
                metrics.sanctions.labels(ACTIONS[sanction.action]).inc()
                if sanction.kind:
                    metrics.findings.labels(sanction.kind, "sanction").inc()
            case Notice(event="drift"):
                metrics.drift_notices.inc()
            case Notice(event="new-device"):
                metrics.new_devices.inc()
            case Notice(event=level, kind=kind):
                metrics.alerts.inc(level == "alert")
                if kind:
                    metrics.findings.labels(kind, level).inc()
