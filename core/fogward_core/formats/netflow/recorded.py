"""Flows from recorded records or packets, where it is possible to look ahead."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, islice
from math import inf

from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.formats.netflow.conversation import (
    TCP_IDLE_TIMEOUT,
    Conversation,
    FlowReport,
    batch_of,
)
from fogward_core.formats.netflow.pairing import MAX_CONVERSATIONS, ConversationTable
from fogward_core.formats.netflow.records import OneWayRecord

ObservedRecord = tuple[str, OneWayRecord, float]  # the exporter, its record, and when it was seen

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

    def add(self, exporter: str, record: OneWayRecord, observed: float) -> list[FlowReport]:
        settled = self.advance(observed)
        self._table.add(exporter, record, observed, observed)
        return settled

    def advance(self, now: float) -> list[FlowReport]:
        for conversation in self._table.due(now):
            number = self._newest[conversation] = next(self._numbers)
            report = conversation.report()
            heappush(self._waiting, (report.observed, number, report, conversation))
        settled = []
        while self._waiting and (
            self._waiting[0][0] < now - TCP_IDLE_TIMEOUT or len(self._waiting) > MAX_CONVERSATIONS
        ):
            _, number, report, conversation = heappop(self._waiting)
            if conversation not in self._newest:
                continue  # its stamp lay in the future, and the flow's END has overtaken it
            if self._newest[conversation] == number and conversation not in self._table.unreported:
                del self._newest[conversation]
                self._shown.pop(conversation, None)
                self._table.forget(conversation)
                settled.append(report._replace(phase=Phase.END))
            elif self._is_news(report, conversation):
                self._shown[conversation] = report
                settled.append(report._replace(phase=Phase.UPDATE))
        return settled

    def _is_news(self, report: FlowReport, conversation: Conversation) -> bool:
        shown = self._shown.get(conversation)
        if shown is None:
            is_long = conversation.observed - report.observed >= UPDATE_SECONDS
            return is_long or report.src_packets >= UPDATE_PACKETS
        return (
            report.observed - shown.observed >= max(UPDATE_SECONDS, shown.duration / 4)
            or report.src_packets - shown.src_packets >= UPDATE_PACKETS
        )
