"""The node's end of MQTT: flows, names and feedback in, verdicts and sanctions out."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, groupby, pairwise, starmap
from typing import Any, Self

import numpy as np

from fogward_agent.config.broker import broker_of, input_topics
from fogward_agent.runtime.metrics import ACTIONS, NUMBERED_KINDS
from fogward_agent.sources.queue import (
    MAX_SKEW_SECONDS,
    PIECE_FLOWS,
    QueuedFlows,
    QueuedNames,
    QueueItem,
    is_out_of_step,
)
from fogward_agent.sources.sequence_numbers import SequenceTracker
from fogward_agent.sources.source import Source, SourceContext
from fogward_core.arrays import Array, Floats
from fogward_core.base.verdicts import Labels, Verdicts
from fogward_core.errors import InputError
from fogward_core.formats.json_messages import (
    JsonFlows,
    join_json_flows,
    labels_from_json,
    names_from_json,
    read_json_flows,
)
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.codec import BatchNumber, PackedFlows
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.topics import Topics

log = logging.getLogger(__name__)

_FlowMessage = PackedFlows | JsonFlows
_Reader = Callable[[bytes], tuple[BatchNumber | None, _FlowMessage | QueuedNames | Labels]]


class MqttSource(Source):
    """Takes flows, names and feedback from the broker, and publishes verdicts and events there.

    Every message that arrives is queued, or counted as refused or lost. If the settings take no
    input from the broker, it subscribes to none and only publishes.

    Making arrays costs as much for one flow as for hundreds, so the messages of flows that come
    with one read are queued as one batch. Each is still checked, counted and answered by itself.
    """

    name = "mqtt"

    def __init__(self, context: SourceContext, broker: Broker) -> None:
        super().__init__(context)
        self._topics = topics = Topics(context.node.name)
        self._metrics = metrics = context.metrics
        self._sequences = {kind: SequenceTracker() for kind in NUMBERED_KINDS}
        self._next_json_id = 2**63 + secrets.randbits(62)  # far from ids that senders count up
        readers: dict[str, tuple[str, _Reader]] = {
            topics.flows: ("flows", _read_flows),
            topics.flows_json: ("flows_json", self._read_json_flows),
            topics.names: ("names", _read_names),
            topics.names_json: ("names_json", _read_json_names),
            topics.feedback: ("feedback", codec.decode_labels),
            topics.feedback_json: ("feedback_json", lambda text: (None, labels_from_json(text))),
        }
        self._readers = {each: readers[each] for each in input_topics(context.settings, topics)}
        self._received = {kind: metrics.received.labels(kind) for kind, _ in readers.values()}
        self._gathered: list[_FlowMessage] = []  # all of one kind
        self._gathered_kind, self._gathered_rows, self._gathered_since = "", 0, 0.0
        self.is_input = bool(self._readers)
        self.link = BrokerLink(
            broker,
            list(self._readers),
            self._receive,
            optional=topics.name_inputs,
            on_retained=self._skip_retained,
            on_oversized=self._skip_oversized,
            on_reconnect=metrics.broker_reconnects.inc,
            on_problem=self._note_problem,
            on_refusal=self._report_refusal,
            client_id=f"fogward-{context.node.name}",
            status_topic=topics.status,
            gathers=True,
        )
        metrics.broker_connected.set_function(lambda: self.link.connected)
        metrics.outbox.set_function(lambda: self.link.pending)

    @classmethod
    def instances(cls, context: SourceContext) -> list[Self]:
        """There is none if the broker is the fleet's and the node's keys cannot be used."""
        keyring = context.keyring
        broker = broker_of(context.settings, (lambda: keyring.identity) if keyring else None)
        return [cls(context, broker)] if broker else []

    def opened(self) -> BrokerLink:
        if not self.is_input and self.context.settings.broker_input is None:
            log.info("only publishing to the broker; set broker_input to take flows from it too")
        return self.link

    @property
    def reaches_broker(self) -> bool:
        return self.link.connected

    def announce(self, event: str) -> None:
        self._publish("sanctions", self._topics.sanctions, event.encode())

    def _note_problem(self, problem: str) -> None:
        self.note = problem
        if not problem:
            self._metrics.problems.clear("broker")

    def _report_refusal(self, problem: str) -> None:
        self.note = "no link to the broker"
        self._metrics.problems.report("broker", problem)

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic not in self._readers:
            return
        kind, read = self._readers[topic]
        self._received[kind].inc()
        try:
            numbered, arrival = read(payload)
        except InputError as error:
            if isinstance(error, codec.BadBatchError):
                self._is_repeat(kind, error.numbered)  # it came, so the next batch shows no gap
            self._refuse(kind, "invalid", error)
            return
        if numbered and self._is_repeat(kind, numbered):
            self._refuse(kind, "duplicate", f"batch {numbered.sequence} came before")
            return
        if isinstance(arrival, _FlowMessage):
            self._gather(kind, arrival)
            return
        if isinstance(arrival, Labels):
            self._queue_gathered()  # a label must not overtake its flow
        elif arrival.names:
            self.count_read(len(arrival.names))
        self.context.queue.offer(self.name, arrival, partial(self._shed, kind))

    def _gather(self, kind: str, message: _FlowMessage) -> None:
        rows = message.rows or 1  # an empty one needs an answer too
        if kind != self._gathered_kind or self._gathered_rows + rows > PIECE_FLOWS:
            self._queue_gathered()
        if not self._gathered:
            self._gathered_kind, self._gathered_since = kind, time.monotonic()
            asyncio.get_running_loop().call_soon(self._queue_gathered)  # when the read is over
        self._gathered.append(message)
        self._gathered_rows += rows
        if self.context.queue.is_overloaded:  # a quiet sender must not be shed with a busy one
            self._queue_gathered()

    def _queue_gathered(self) -> None:
        messages, self._gathered, self._gathered_rows = self._gathered, [], 0
        if messages:
            self._queue_flows(self._gathered_kind, messages)

    def _queue_flows(self, kind: str, messages: list[Any]) -> None:
        is_json = kind == "flows_json"
        try:
            flows = join_json_flows(messages) if is_json else codec.join_flows(messages)
        except InputError as error:
            if len(messages) == 1:
                self._refuse(kind, "invalid", error)
            else:
                for each in messages:  # so that a bad one costs only itself
                    self._queue_flows(kind, [each])
            return
        rows = _slices(each.rows for each in messages)
        if len(runs := _runs_by_clock(flows.observed, rows)) > 1:
            for run in runs:
                self._queue_flows(kind, messages[run])
            return
        if len(flows):
            self.count_read(len(flows))
        if is_json:
            answer = partial(self._answer_in_json, rows, flows.id)
        else:
            answer = partial(self._answer, [each.numbered for each in messages], rows, flows.id)
        queued = QueuedFlows(flows, self._gathered_since, answer, messages=len(messages))
        self.context.queue.offer(self.name, queued, partial(self._shed, kind))

    def _shed(self, kind: str, arrival: QueueItem) -> None:
        messages = arrival.messages if isinstance(arrival, QueuedFlows) else 1
        self._lose(kind, "overflow", messages, self._count_shed(arrival))

    def _skip_retained(self, topic: str, payload: bytes) -> None:
        self._skip(topic, "retained", "it would come again at every connection")

    def _skip_oversized(self, topic: str) -> None:
        self._skip(topic, "invalid", f"it is over the limit of {codec.MAX_MESSAGE_BYTES:,} bytes")

    def _skip(self, topic: str, reason: str, detail: str) -> None:
        if topic in self._readers:
            kind, _ = self._readers[topic]
            self._received[kind].inc()
            self._refuse(kind, reason, detail)

    def _is_repeat(self, kind: str, numbered: BatchNumber) -> bool:
        found = self._sequences[kind].check(numbered)
        if found.gap:
            self._lose(kind, "gap", found.gap, f"{found.gap} before batch {numbered.sequence}")
        if found.joined_late:
            self._metrics.lost.labels(kind, "joined_late").inc(found.joined_late)
        return found.duplicate

    def _read_json_flows(self, payload: bytes) -> tuple[None, JsonFlows]:
        message = read_json_flows(payload, time.time(), self._next_json_id)
        self._next_json_id += message.rows
        return None, message

    def _answer(
        self, numbers: list[BatchNumber], messages: list[slice], ids: Array, verdicts: Verdicts
    ) -> None:
        for numbered, rows in zip(numbers, messages, strict=True):
            payload = codec.encode_verdicts(ids[rows], verdicts[rows], numbered)
            self._publish("verdicts", self._topics.verdicts, payload)

    def _answer_in_json(self, messages: list[slice], ids: Array, verdicts: Verdicts) -> None:
        columns = ids, verdicts.action, verdicts.strength.round(4), verdicts.score.round(4)
        answers = [
            {"id": str(flow), "action": ACTIONS[action], "strength": strength, "score": score}
            for flow, action, strength, score in zip(*(c.tolist() for c in columns), strict=True)
        ]
        for rows in messages:
            payload = json.dumps(answers[rows]).encode()
            self._publish("verdicts_json", self._topics.verdicts_json, payload)

    def _publish(self, kind: str, topic: str, payload: bytes) -> None:
        if not self.link.publish(topic, payload):
            self._lose(kind, "outbox_full", 1, "the broker is away or too slow")

    def _refuse(self, kind: str, reason: str, detail: object) -> None:
        self._metrics.refused.labels(kind, reason).inc()
        self.count_skipped(1)
        self.last_skip = f"a {kind} message: {detail}"
        self._warnings.warn(f"skipped a {kind} message ({reason})", detail)

    def _lose(self, kind: str, reason: str, count: int, detail: str) -> None:
        self._metrics.lost.labels(kind, reason).inc(count)
        self._warnings.warn(f"lost {kind} messages ({reason})", detail)


def _slices(lengths: Iterable[int]) -> list[slice]:
    """Consecutive slices of these lengths."""
    return list(starmap(slice, pairwise(accumulate(lengths, initial=0))))


def _runs_by_clock(observed: Floats, messages: list[slice]) -> list[slice]:
    """Runs of messages that are all in step with this host's clock, or all out of step.

    A batch is judged as one or the other, so a sensor with a wrong clock must not share one.
    """
    if len(messages) == 1 or not len(observed) or np.ptp(observed) <= MAX_SKEW_SECONDS:
        return [slice(None)]
    now = time.time()
    runs = groupby(is_out_of_step(observed[rows], now) for rows in messages)
    return _slices(len(list(run)) for _, run in runs)


def _read_flows(payload: bytes) -> tuple[BatchNumber, PackedFlows]:
    message = codec.unpack_flows(payload)
    return message.numbered, message


def _read_names(payload: bytes) -> tuple[BatchNumber, QueuedNames]:
    numbered, names = codec.decode_names(payload)
    return numbered, QueuedNames(names)


def _read_json_names(payload: bytes) -> tuple[None, QueuedNames]:
    return None, QueuedNames(names_from_json(payload, time.time()))
