"""Finds the one device that a name means in a whole fleet, before any node is commanded."""

import asyncio
from copy import deepcopy
from typing import Any

from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, NoAnswer, Request, ask
from fogward_agent.control.host_fields import subject_field
from fogward_cli.control.discovery import is_absent
from fogward_core.base.host_text import looks_like_address, read_mac
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

MAX_LISTED = 5
_WAY_FORWARD = "Give the device's MAC, or use --node instead of --fleet"


async def narrow_to_device(
    agents: list[Agent], request: Request, always: bool = False
) -> tuple[list[Agent], Request]:
    """Returns the nodes that know the device which a request names, and the request with its MAC.

    A request with an address or a MAC comes back unchanged, unless `always`. Raises InputError
    unless the name fits exactly one device, and NoAnswer if a node that might know another is
    silent.
    """
    field = subject_field(request)
    if not field or (looks_like_address(name := getattr(request, field)) and not always):
        return agents, request
    answers = await asyncio.gather(*(_resolve(agent, name) for agent in agents))
    found = [(a, each) for a, each in zip(agents, answers, strict=True) if _knows(each)]
    if not found:
        # The longest is the one that has a similar name to offer.
        reasons = (each["why_not"] for each in answers if each.get("why_not"))
        raise InputError(max(reasons, key=len, default=f"no node knows {name!r}"))
    device = found[0][1]["device"]
    if len(found) > 1 and not (read_mac(device) and all(e["device"] == device for _, e in found)):
        listed = ", ".join(f"{each['device']} at {each['node']}" for _, each in found[:MAX_LISTED])
        more = " and more" * (len(found) > MAX_LISTED)
        raise InputError(f"{name!r} fits more than one device: {listed}{more}. {_WAY_FORWARD}")
    narrowed: Any = deepcopy(request)
    setattr(narrowed, field, device)
    if len(found) == 1 and hasattr(narrowed, "fleet"):
        narrowed.fleet = False  # so that it may be an address, which has one meaning there
    return [agent for agent, _ in found], narrowed


def _knows(answer: Answer) -> bool:
    return bool(answer.get("device")) and not answer["unseen"]


async def _resolve(agent: Agent, name: str) -> Answer:
    try:
        return await ask(agent, "Resolve", wire.ResolveRequest(text=name))
    except InputError as error:
        raise InputError(f"{agent.name or agent}: {error}") from None
    except NoAnswer as error:
        if is_absent(agent):
            return {}
        raise NoAnswer(
            f"nothing was done, as {name!r} may be another device at a node that cannot say. "
            f"{_WAY_FORWARD} ({error})"
        ) from None
