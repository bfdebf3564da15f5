"""Lets held DNS answers go on, once the kernel has what follows from them."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from fogward_agent.firewall.enforcer import Enforcer
from fogward_agent.firewall.hold_rules import QUEUE
from fogward_agent.netlink import messages, nfqueue
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.sources.queue import FlowQueue
from fogward_core.errors import InputError
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import readable

MAX_HOLD_SECONDS = 0.5  # resolvers ask again after a second or more
MAX_HELD = 256


class AnswerHolder:
    """Reads the queue of `firewall.hold_rules`.

    A device calls within a millisecond of its answer, and a change to the firewall takes ten. So
    the answer waits until the node has read it and, if its device's names have changed anything,
    until the firewall has caught up. The queue says only for whom an answer waits. Its content
    comes through the source of names, with all the checks against forgery.
    """

    def __init__(
        self,
        enforcer: Enforcer,
        catch_up: Callable[[], Awaitable[bool]],
        queue: FlowQueue,
        take_names: Callable[[], list[bytes]],
        metrics: AgentMetrics,
    ) -> None:
        self._enforcer = enforcer
        self._catch_up = catch_up
        self._take_names = take_names
        self._metrics = metrics
        self._is_serving = False
        queue.names_are_urgent = self._lets_answers_by

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background(self._serve()):
            yield

    def _lets_answers_by(self) -> bool:
        """Whether answers should be held and are not, so that every millisecond counts."""
        enforcer = self._enforcer
        return bool(enforcer.hold_problem) or (enforcer.has_held.is_set() and not self._is_serving)

    async def _serve(self) -> None:
        await self._enforcer.has_held.wait()
        with messages.connect(messages.NETFILTER) as link:
            try:
                nfqueue.subscribe(link, QUEUE, MAX_HELD)
            except OSError as error:
                raise InputError(
                    f"DNS answers cannot be held in NFQUEUE {QUEUE} ({error.strerror}), so a "
                    "device's first packet to a new address may be judged too early. Does the "
                    "kernel have nfnetlink_queue, and does another program use that queue?"
                ) from None
            self._is_serving = True
            try:
                async with asyncio.TaskGroup() as waits:
                    await self._sort(link, waits)
            finally:
                self._is_serving = False

    async def _sort(self, link: socket.socket, waits: asyncio.TaskGroup) -> None:
        """Lets each answer go on at once, unless the firewall is behind for its own device."""
        behind: dict[bytes, list[int]] = {}  # the packets that wait, by the device's address
        while True:
            await readable(link.fileno())
            packets = nfqueue.waiting(link, MAX_HELD)
            try:
                if affected := {each: list[int]() for each in self._take_names()}:
                    behind |= affected
                    waits.create_task(self._wait(link, affected, behind))
            finally:
                for packet, device in packets:
                    if (held := behind.get(device)) is None:
                        self._release(link, packet, "at_once")
                    else:
                        held.append(packet)

    async def _wait(
        self, link: socket.socket, affected: dict[bytes, list[int]], behind: dict[bytes, list[int]]
    ) -> None:
        outcome = "late"
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_HOLD_SECONDS):
                    outcome = "waited" if await self._catch_up() else "at_once"
        finally:
            for device, held in affected.items():
                if behind.get(device) is held:
                    del behind[device]
                for packet in held:
                    self._release(link, packet, outcome)

    def _release(self, link: socket.socket, packet: int, outcome: str) -> None:
        nfqueue.accept(link, QUEUE, packet)
        self._metrics.answers_held.labels(outcome).inc()
