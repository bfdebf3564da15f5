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
    the answer waits until the node has read it and the firewall has caught up, which it has already
    if nothing changed. The queue says only that an answer waits. Its content comes through the
    source of names, with all the checks against forgery.
    """

    def __init__(
        self,
        enforcer: Enforcer,
        catch_up: Callable[[], Awaitable[bool]],
        queue: FlowQueue,
        take_names: Callable[[], None],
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
                while True:
                    await readable(link.fileno())
                    if held := nfqueue.waiting(link, MAX_HELD):
                        await self._release(link, held)
            finally:
                self._is_serving = False

    async def _release(self, link: socket.socket, held: list[int]) -> None:
        outcome = "late"
        try:
            self._take_names()
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_HOLD_SECONDS):
                    outcome = "waited" if await self._catch_up() else "at_once"
        finally:
            nfqueue.accept_up_to(link, QUEUE, held[-1])
        self._metrics.answers_held.labels(outcome).inc(len(held))
