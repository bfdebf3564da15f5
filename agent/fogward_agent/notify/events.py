"""Tells the log, the broker and the metrics of every sanction, release, alert and drift."""

import json
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from fogward_agent.runtime.metrics import ACTIONS, AgentMetrics
from fogward_agent.runtime.problems import RECOVERY_SECONDS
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
        self._crashed_at = -math.inf

    def record(self, event: SanctionEvent | Notice, mode: str) -> EventJson:
        entry = named(event.as_json(), self._name_of) | {"time": round(time.time(), 3)}
        self._count(event)
        whole = entry | {"node": self._node, "mode": mode}
        self._tell_listeners(whole)
        if entry["event"] != "note":
            text = json.dumps(whole)
            log.info("%s", text)
            self._announce(text)
            # `status` counts the suggestions that still stand.
            if isinstance(event, Notice) and event.event != "lock-suggested":
                self.notices.appendleft(entry)
        return entry

    def _tell_listeners(self, event: EventJson) -> None:
        """Passes an event on. A listener's crash must not keep a sanction from the firewall."""
        for listener in self.listeners:
            try:
                listener(event)
            except Exception as error:
                if not self._has_crashed_lately():
                    log.exception("a listener of the events crashed")
                self._crashed_at = time.monotonic()
                text = f"the history or the notifications lack an event, after a crash: {error!r}"
                self._metrics.problems.report("events", text, self._has_crashed_lately)

    def _has_crashed_lately(self) -> bool:
        return time.monotonic() < self._crashed_at + RECOVERY_SECONDS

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
