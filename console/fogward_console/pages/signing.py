"""The parts of the actions that need an operator's key: sharing and withdrawing indicators.

A console has such a key if it reaches its agents over the network. Only then is signing imported.
"""

from contextlib import suppress

from google.protobuf.message import Message

from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, NoAnswer, RemoteAgent
from fogward_console.pages.agents import Gateway
from fogward_console.pages.forms import ACTIONS, ActionFields
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire


async def proposed_indicators(gateway: Gateway, fields: ActionFields) -> list[Answer]:
    """The indicators that a confirmation would share."""
    if isinstance(gateway.agent, RemoteAgent):
        with suppress(NoAnswer, InputError):  # an earlier version, or a finding that has closed
            request = next(ACTIONS["confirm"](fields)).request
            return list((await gateway.query("ProposeIndicators", request))["proposed"])
    return []


async def sign_after(
    agent: Agent, request: Message, answer: Answer, shown: list[str], via: str
) -> list[str]:
    """Shares the indicators that a confirmation's question showed, or withdraws an undone one's.

    It adds to the answer's summary. It returns any error, as no later order depends on it.
    """
    if not isinstance(agent, RemoteAgent):
        return []
    from fogward_agent.control.indicators import share_indicators, withdraw_indicators

    key, reply = agent.operator, None
    try:
        if isinstance(request, wire.ConfirmRequest):
            reply = await share_indicators(agent, key, request, answer, only=shown, via=via)
        elif isinstance(request, wire.UndoRequest) and (order := answer["still_shared"]):
            reply = await withdraw_indicators(agent, key, order=order, via=via)
    except (NoAnswer, InputError) as error:
        return [f"the indicators are not signed: {error}"]
    if reply:
        answer["summary"] += f" {reply['summary']}"
    return []


async def withdraw(agent: Agent, destination: str, via: str) -> Answer:
    if not isinstance(agent, RemoteAgent):
        raise InputError("that takes an operator's key: start the console with --fleet and --keys")
    from fogward_agent.control.indicators import withdraw_indicators

    return await withdraw_indicators(agent, agent.operator, destination, via=via)
