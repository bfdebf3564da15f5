"""Flows from recorded records or packets, where it is possible to look ahead."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, islice
from math import inf

from fogward_core.base.flows import TCP, FlowBatch, Phase
from fogward_core.formats.netflow.conversation import (
    TCP_IDLE_TIMEOUT,
    Conversation,
    FlowReport,
    batch_of,
)
from fogward_core.formats.netflow.pairing import MAX_CONVERSATIONS, ConversationTable
from fogward_core.formats.netflow.records import OneWayRecord

ObservedRecord = tuple[str, OneWayRecord, float]  # the exporter, its record, and when it was seen

LOOKAHEAD_SECONDS = 3600.0
UPDATE_SECONDS = 10.0
UPDATE_PACKETS = 1000
_BATCH_SIZE = 1024


def recorded_flows(records: Iterable[ObservedRecord]) -> Iterator[FlowBatch]:
    """Flows in order of time, each with one END, and UPDATEs before it if it is long or busy."""
    ahead = _Lookahead()
    ready: list[FlowReport] = []
    for observed in records:
        ready += ahead.add(*observed)
        if len(ready) >= _BATCH_SIZE:
            yield batch_of(ready)
            ready = []
    rest = iter(ready + ahead.advance(inf))
    while reports := list(islice(rest, _BATCH_SIZE)):
        yield batch_of(reports)


class _Lookahead:
    """Keeps each report until it is known whether it is its flow's last."""

    def __init__(self) -> None:
        self._table = ConversationTable()
        self._waiting: list[tuple[float, int, FlowReport, Conversation]] = []
        self._numbers = count()
        self._newest: dict[Conversation, int] = {}
        self._shown: dict[Conversation, FlowReport] = {}
        self._idle: set[Conversation] = set()  # still open, and silent for the whole lookahead

    def add(self, exporter: str, record: OneWayRecord, observed: float) -> list[FlowReport]:
        settled = self.advance(observed)
        self._table.add(exporter, record, observed, observed)
        return settled

    def advance(self, now: float) -> list[FlowReport]:
        for conversation in self._table.due(now):
            self._wait(conversation.report(), conversation)
        settled = []
        while self._waiting and (
            self._waiting[0][0] < now - LOOKAHEAD_SECONDS or len(self._waiting) > MAX_CONVERSATIONS
        ):
            _, number, report, conversation = heappop(self._waiting)
            if conversation not in self._newest:
                continue  # its stamp lay in the future, and the flow's END has overtaken it
            is_last = self._newest[conversation] == number
            is_last &= conversation not in self._table.unreported
            was_idle = conversation in self._idle
            self._idle.discard(conversation)
            if is_last and self._may_resume(report, conversation, now):
                self._idle.add(conversation)
                self._wait(report._replace(observed=now), conversation)
                if not was_idle:
                    self._shown[conversation] = report
                    settled.append(report)
            elif is_last:
                del self._newest[conversation]
                self._shown.pop(conversation, None)
                self._table.forget(conversation)
                settled.append(report._replace(phase=Phase.END))
            elif not was_idle and self._is_news(report, conversation):
                self._shown[conversation] = report
                settled.append(report._replace(phase=Phase.UPDATE))
        return settled

    def _wait(self, report: FlowReport, conversation: Conversation) -> None:
        number = self._newest[conversation] = next(self._numbers)
        heappush(self._waiting, (report.observed, number, report, conversation))

    def _may_resume(self, report: FlowReport, conversation: Conversation, now: float) -> bool:
        """Whether to wait longer for an open connection, so that it keeps its id and its start."""
        is_open = report.protocol == TCP and report.phase == Phase.UPDATE
        has_time = report.observed < now <= conversation.observed + TCP_IDLE_TIMEOUT
        return is_open and has_time and len(self._idle) < MAX_CONVERSATIONS // 2

    def _is_news(self, report: FlowReport, conversation: Conversation) -> bool:
        shown = self._shown.get(conversation)
        if shown is None:
            is_long = conversation.observed - report.observed >= UPDATE_SECONDS
            return is_long or report.src_packets >= UPDATE_PACKETS
        return (
            report.observed - shown.observed >= max(UPDATE_SECONDS, shown.duration / 4)
            or report.src_packets - shown.src_packets >= UPDATE_PACKETS
        )
