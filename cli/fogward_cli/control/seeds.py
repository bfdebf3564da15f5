"""Asks the seeds in the setting `peers` who is in the fleet, where no local agent can tell."""

import asyncio
from collections.abc import Sequence

from fogward_agent.config.peers import Seed
from fogward_agent.control import Answer
from fogward_agent.control.client import NoAnswer, RemoteAgent, ask
from fogward_agent.site.host_names import HostNameCache
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity
from fogward_proto.rpc.tls import node_at
from fogward_proto.runtime.names import Endpoint

MAX_SEEDS_ASKED = 16


async def ask_seeds(
    seeds: Sequence[Seed], operator: Identity, timeout_seconds: float
) -> list[tuple[RemoteAgent, Answer]]:
    """Returns the seeds that answer, each with its list of peers."""

    async def consult(name: str | None, endpoint: Endpoint) -> tuple[RemoteAgent, Answer] | None:
        try:
            name = name or await node_at(endpoint, operator, timeout_seconds)
        except InputError:
            return None
        agent = RemoteAgent(name, endpoint, operator)
        try:
            return agent, await ask(agent, "Peers", timeout_seconds=timeout_seconds)
        except NoAnswer:
            return None

    found = HostNameCache().resolve(seed.endpoint.host for seed in seeds if not seed.name)
    places = [seed for seed in seeds if seed.name] + [
        Seed(None, Endpoint(str(address), port))
        for name, (host, port) in seeds
        if not name
        for address in found[host]
    ]
    answers = await asyncio.gather(*(consult(*place) for place in places[:MAX_SEEDS_ASKED]))
    return [each for each in answers if each]
