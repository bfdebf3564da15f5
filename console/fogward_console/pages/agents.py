"""Asks the agents that the console shows, without letting a silent one hold up a page."""

import asyncio
from dataclasses import dataclass

from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, NoAnswer, Request, ask
from fogward_console.gateways import FindAgents
from fogward_core.errors import InputError

QUERY_SECONDS = 5.0
SILENT_WAIT_SECONDS = 0.1  # for an agent that did not answer the last time


@dataclass(frozen=True, slots=True)
class Gateway:
    """An agent that answers, with its reply to the rpc Status."""

    agent: Agent
    status: Answer

    @property
    def name(self) -> str:
        return str(self.status["node"])

    async def query(self, method: str, request: Request = None) -> Answer:
        return await ask(self.agent, method, request, QUERY_SECONDS)


@dataclass(frozen=True, slots=True)
class SilentGateway:
    """An agent that gives no answer. Its name is None if it has never given one."""

    name: str | None
    why: str


class AgentPoller:
    """Finds out which agents answer. Pages that load together share one call to each."""

    def __init__(self, find_agents: FindAgents) -> None:
        self._find_agents = find_agents
        self._calls: dict[str, asyncio.Task[Gateway | SilentGateway]] = {}
        self._latest: dict[str, Gateway | SilentGateway] = {}

    async def poll(self) -> list[Gateway | SilentGateway]:
        try:
            agents = await self._find_agents()
        except (NoAnswer, InputError) as error:
            return [SilentGateway(None, str(error))]
        return await asyncio.gather(*map(self._poll, agents))

    async def _poll(self, agent: Agent) -> Gateway | SilentGateway:
        key = str(agent)
        if key not in self._calls or self._calls[key].done():
            self._calls[key] = asyncio.create_task(self._call(agent))
        was_silent = isinstance(self._latest.get(key), SilentGateway)
        await asyncio.wait([self._calls[key]], timeout=SILENT_WAIT_SECONDS if was_silent else None)
        return self._latest[key]

    async def _call(self, agent: Agent) -> Gateway | SilentGateway:
        key = str(agent)
        found: Gateway | SilentGateway
        try:
            found = Gateway(agent, await ask(agent, "Status", None, QUERY_SECONDS))
        except (NoAnswer, InputError) as error:
            earlier = self._latest.get(key)
            found = SilentGateway(earlier.name if earlier else agent.name, str(error))
        self._latest[key] = found
        return found
