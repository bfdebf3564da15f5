"""Remembers the fleet between requests."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence

from fogward_agent.control.client import Agent, NoAnswer
from fogward_console.gateways import FindAgents
from fogward_core.errors import InputError
from fogward_proto.runtime.logs import ThrottledLog

FRESH_SECONDS = 5.0
_START_SECONDS = 2.0


class AgentCache:
    """A `FindAgents` that answers at once with the agents last found, and looks again meanwhile.

    Finding a fleet takes a call to one of its nodes, which may be slow or down. It looks only when
    it is asked, so a console that nobody has open calls nobody.
    """

    def __init__(self, find_agents: FindAgents) -> None:
        self._find_agents = find_agents
        self._agents: Sequence[Agent] = ()
        self._error: Exception | None = None
        self._looked_at = -math.inf
        self._looking: asyncio.Task[None] | None = None
        self._warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=600)

    async def check(self) -> None:
        """Raises InputError if the options are wrong. An agent that is down is no mistake."""
        await asyncio.wait([self._look()], timeout=_START_SECONDS)
        if isinstance(self._error, InputError):
            raise self._error

    async def __call__(self) -> Sequence[Agent]:
        if time.monotonic() - self._looked_at > FRESH_SECONDS or not self._agents:
            looking = self._look()
            if not self._agents:
                await asyncio.shield(looking)
        if not self._agents:
            raise NoAnswer(str(self._error))
        return self._agents

    def _look(self) -> asyncio.Task[None]:
        if not self._looking or self._looking.done():
            self._looking = asyncio.create_task(self._refresh())
        return self._looking

    async def _refresh(self) -> None:
        try:
            self._agents, self._error = await self._find_agents(), None
        except (NoAnswer, InputError) as error:
            self._error = error
            if self._agents:
                self._warnings.warn("keeping the nodes last known", error)
        self._looked_at = time.monotonic()
