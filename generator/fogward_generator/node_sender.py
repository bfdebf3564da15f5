"""The generator's exchange with one node: numbered batches out, verdicts and events back."""

import json
import logging
from collections.abc import Callable
from itertools import count

from fogward_core.errors import InputError
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import ScriptQueue, TrafficScript
from fogward_proto.mqtt import codec
from fogward_proto.runtime.topics import ONLINE, Topics

log = logging.getLogger(__name__)

BATCH_REPORTS = 4096
VERDICT_TIMEOUT = 15.0


class NodeSender:
    """Sends one node its names, reports and labels, and matches the verdicts to the batches.

    Every flow that it sends ends up on the scoreboard as either judged or lost.
    """

    def __init__(self, node: str, board: Scoreboard) -> None:
        self.topics = Topics(node)
        self.queue = ScriptQueue()
        self.online = False
        self._node, self._board = node, board
        self._stream = codec.new_stream()
        self._name_numbers, self._flow_numbers, self._label_numbers = count(), count(), count()
        self._unanswered: dict[int, tuple[float, TrafficScript]] = {}

    @property
    def backlog(self) -> int:
        """Reports that await their verdicts."""
        return sum(len(script) for _, script in self._unanswered.values())

    def lag(self, now: float) -> float:
        """How long the oldest batch has waited for its verdicts."""
        return now - min((sent_at for sent_at, _ in self._unanswered.values()), default=now)

    def send(self, until: float, now: float, publish: Callable[[str, bytes], object]) -> None:
        """Sends what is due by traffic time `until`. A node that is offline misses its share."""
        names = self.queue.names(until)
        script, labels = self.queue.reports(until), self.queue.labels(until)
        if not self.online:
            self._board.nodes[self._node].flows_withheld += script.flows if script else 0
            return
        for start in range(0, len(names), codec.MAX_BATCH_NAMES):
            numbered = codec.BatchNumber(self._stream, next(self._name_numbers))
            batch = names[start : start + codec.MAX_BATCH_NAMES]
            publish(self.topics.names, codec.encode_names(batch, numbered))
        if script:
            for start in range(0, len(script), BATCH_REPORTS):
                part = script[start : start + BATCH_REPORTS]
                self._board.sent(self._node, part)
                numbered = codec.BatchNumber(self._stream, next(self._flow_numbers))
                self._unanswered[numbered.sequence] = now, part
                publish(self.topics.flows, codec.encode_flows(part.records, numbered))
        for start in range(0, len(labels), BATCH_REPORTS):
            numbered = codec.BatchNumber(self._stream, next(self._label_numbers))
            told = labels[start : start + BATCH_REPORTS]
            self._board.nodes[self._node].labels_sent += len(told)
            publish(self.topics.feedback, codec.encode_labels(told, numbered))

    def expire_late_batches(self, now: float) -> None:
        waiting = self._unanswered.items()
        late = [number for number, (sent_at, _) in waiting if now - sent_at >= VERDICT_TIMEOUT]
        self._count_as_lost(late)

    def expire_all_batches(self) -> None:
        self._count_as_lost(list(self._unanswered))

    def on_status(self, payload: bytes) -> None:
        was_online, self.online = self.online, payload == ONLINE
        if was_online and not self.online:
            log.warning("%s went offline; its flows are withheld until it is back", self._node)
            self.expire_all_batches()

    def on_verdicts(self, payload: bytes) -> None:
        numbered, _, verdicts = codec.decode_verdicts(payload)
        if numbered.stream == self._stream and numbered.sequence in self._unanswered:
            _, script = self._unanswered[numbered.sequence]
            if len(verdicts) != len(script):
                raise InputError(f"{len(verdicts)} verdicts answer {len(script)} reports")
            self._board.judged(self._node, script, verdicts)
            del self._unanswered[numbered.sequence]
            # Verdicts come in order, so to wait for earlier ones would only hold up the run.
            self._count_as_lost([each for each in self._unanswered if each < numbered.sequence])

    def on_event(self, payload: bytes) -> None:
        try:
            event = json.loads(payload)
            if event["event"] == "sanction":
                effect = event.get("effect") or event["action"]  # an earlier version has none
                self._board.sanctioned(self._node, str(event["host"]), str(effect))
            elif event["event"] == "alert":
                self._board.nodes[self._node].alerted.add(str(event["host"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError("not an event") from None

    def _count_as_lost(self, numbers: list[int]) -> None:
        for number in numbers:
            _, script = self._unanswered.pop(number)
            self._board.nodes[self._node].flows_lost += script.flows
