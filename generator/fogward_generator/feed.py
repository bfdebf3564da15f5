"""Plays episodes to a fleet over MQTT, faster than life, and scores what comes back."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from fogward_core.errors import InputError
from fogward_generator.line import Line
from fogward_generator.scoring import Scoreboard
from fogward_generator.script import Episodes
from fogward_proto.mqtt.link import Broker, Link

log = logging.getLogger(__name__)

STEP_SECONDS = 0.1
LONGEST_STEP_SECONDS = 0.5  # after a stall the plot resumes; it does not skip ahead
ONLINE_SECONDS = 60.0
MOST_LAG_SECONDS = 0.5
MOST_BACKLOG = 16_384  # well inside an agent's queue


class Feed:
    def __init__(self, broker: Broker, nodes: list[str], speed: float) -> None:
        self.board = Scoreboard(nodes)
        self.traffic_time = 0.0
        self._speed = speed
        self._last_step = time.monotonic()
        self._lines = [Line(node, self.board) for node in nodes]
        self._handlers: dict[str, Callable[[bytes], None]] = {}
        for line in self._lines:
            self._handlers[line.topics.status] = line.hear_status
            self._handlers[line.topics.verdicts] = line.hear_verdicts
            self._handlers[line.topics.sanctions] = line.hear_sanction
        self.link = Link(broker, list(self._handlers), self._hear)

    async def play(self, episodes: Episodes) -> None:
        """Call it with `link` running."""
        episode, _ = await asyncio.gather(
            asyncio.to_thread(next, episodes, None), self._wait_for_nodes()
        )
        while episode:
            end, scripts = episode
            for line, script in zip(self._lines, scripts, strict=True):
                line.cue.extend(script)
            episode, _ = await asyncio.gather(
                asyncio.to_thread(next, episodes, None), self._play_until(end)
            )
        self._send(math.inf)  # the last reports of the flows that were still open

    async def settle(self, most_seconds: float) -> None:
        """Returns once every flow that was sent is judged or counted as lost."""
        deadline = time.monotonic() + most_seconds
        while any(line.backlog for line in self._lines) and time.monotonic() < deadline:
            await self._pause()
        for line in self._lines:
            line.give_up()

    async def _wait_for_nodes(self) -> None:
        deadline = time.monotonic() + ONLINE_SECONDS
        while absent := [line.topics.node for line in self._lines if not line.online]:
            if time.monotonic() > deadline:
                where = self.link.broker.url
                if not self.link.connected:
                    raise InputError(f"no link to the broker at {where}")
                if len(absent) == len(self._lines):
                    raise InputError(f"none of {', '.join(absent)} came online at {where}")
                log.warning("starting without %s", ", ".join(absent))
                return
            await self._pause()

    async def _play_until(self, end: float) -> None:
        while self.traffic_time < end:
            waited = await self._pause()
            if self._keeping_up():
                passed = min(waited, LONGEST_STEP_SECONDS) * self._speed
                self.traffic_time = min(self.traffic_time + passed, end)
                self._send(self.traffic_time)

    def _keeping_up(self) -> bool:
        """On a busy machine the plot slows down. One silent node does not hold up the others."""
        now = time.monotonic()
        lagging = sum(line.lag(now) > MOST_LAG_SECONDS for line in self._lines)
        return (
            self.link.connected
            and 2 * lagging <= len(self._lines)
            and all(line.backlog < MOST_BACKLOG for line in self._lines)
        )

    async def _pause(self) -> float:
        """Returns the time since the last pause ended."""
        await asyncio.sleep(STEP_SECONDS)
        before, now = self._last_step, time.monotonic()
        self._last_step = now
        for line in self._lines:
            line.give_up_on_late_answers(now)
        return now - before

    def _send(self, until: float) -> None:
        for line in self._lines:
            line.send(until, time.monotonic(), self.link.publish)

    def _hear(self, topic: str, payload: bytes) -> None:
        if topic in self._handlers:
            try:
                self._handlers[topic](payload)
            except InputError as error:
                log.warning("skipped a message on %s: %s", topic, error)
