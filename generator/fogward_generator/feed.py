"""Plays episodes to a fleet over MQTT, faster than life, and scores what comes back."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from fogward_core.errors import InputError
from fogward_generator.node_sender import NodeSender
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import Episodes
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.link import BrokerLink

log = logging.getLogger(__name__)

STEP_SECONDS = 0.1
MAX_STEP_SECONDS = 0.5  # after a stall the traffic resumes; it does not skip ahead
ONLINE_TIMEOUT = 60.0
MAX_LAG_SECONDS = 0.5
MAX_BACKLOG = 16_384  # well inside an agent's queue


class Feed:
    """Sends episodes of traffic to a fleet, at `speed` times real time, and scores the answers.

    Traffic time stands still while the fleet lags, so a busy machine slows the run and loses no
    flows. Enter `link`, then call `play` and `settle`, and read the results from `board`.

    Traffic time never gets more than `head_start` seconds ahead of the time that has really passed.
    So traffic that is dated that far back catches up with the clock, and then keeps pace with it.
    """

    def __init__(
        self, broker: Broker, nodes: list[str], speed: float, head_start: float = math.inf
    ) -> None:
        self.board = Scoreboard(nodes)
        self.traffic_time = 0.0
        self._speed = speed
        self._last_step = time.monotonic()
        self._origin = self._last_step - head_start
        self._senders = [NodeSender(node, self.board) for node in nodes]
        self._handlers: dict[str, Callable[[bytes], None]] = {}
        for sender in self._senders:
            self._handlers[sender.topics.status] = sender.on_status
            self._handlers[sender.topics.verdicts] = sender.on_verdicts
            self._handlers[sender.topics.sanctions] = sender.on_event
        self.link = BrokerLink(broker, list(self._handlers), self._on_message)

    async def play(self, episodes: Episodes) -> None:
        """Waits for the nodes to come online, and sends every episode. `link` must be running."""
        episode, _ = await asyncio.gather(
            asyncio.to_thread(next, episodes, None), self._wait_for_nodes()
        )
        while episode:
            end, scripts = episode
            for sender, script in zip(self._senders, scripts, strict=True):
                sender.queue.extend(script)
            episode, _ = await asyncio.gather(
                asyncio.to_thread(next, episodes, None), self._play_until(end)
            )
        self._send(math.inf)  # the last reports of the flows that were still open

    async def settle(self, max_seconds: float) -> None:
        """Returns once every flow that was sent is judged or counted as lost."""
        deadline = time.monotonic() + max_seconds
        while any(sender.backlog for sender in self._senders) and time.monotonic() < deadline:
            await self._pause()
        for sender in self._senders:
            sender.expire_all_batches()

    async def _wait_for_nodes(self) -> None:
        deadline = time.monotonic() + ONLINE_TIMEOUT
        while absent := [sender.topics.node for sender in self._senders if not sender.online]:
            if time.monotonic() > deadline:
                where = self.link.broker.url
                if not self.link.connected:
                    raise InputError(f"no link to the broker at {where}")
                if len(absent) == len(self._senders):
                    raise InputError(f"none of {', '.join(absent)} came online at {where}")
                log.warning("starting without %s", ", ".join(absent))
                return
            await self._pause()

    async def _play_until(self, end: float) -> None:
        while self.traffic_time < end:
            waited = await self._pause()
            if self._keeping_up():
                passed = min(waited, MAX_STEP_SECONDS) * self._speed
                present = time.monotonic() - self._origin
                self.traffic_time = min(self.traffic_time + passed, end, present)
                self._send(self.traffic_time)

    def _keeping_up(self) -> bool:
        """Returns whether traffic time may advance. One silent node does not hold up the others."""
        now = time.monotonic()
        lagging = sum(sender.lag(now) > MAX_LAG_SECONDS for sender in self._senders)
        return (
            self.link.connected
            and 2 * lagging <= len(self._senders)
            and all(sender.backlog < MAX_BACKLOG for sender in self._senders)
        )

    async def _pause(self) -> float:
        """Returns the time since the last pause ended."""
        await asyncio.sleep(STEP_SECONDS)
        before, now = self._last_step, time.monotonic()
        self._last_step = now
        for sender in self._senders:
            sender.expire_late_batches(now)
        return now - before

    def _send(self, until: float) -> None:
        for sender in self._senders:
            sender.send(until, time.monotonic(), self.link.publish)

    def _on_message(self, topic: str, payload: bytes) -> None:
        if topic in self._handlers:
            try:
                self._handlers[topic](payload)
            except InputError as error:
                log.warning("skipped a message on %s: %s", topic, error)
