"""The handlers of `fogward expect`."""

import time

from fogward_agent.control.destinations import parse_destination
from fogward_agent.control.findings import exception_messages, exceptions_of, parse_kind
from fogward_agent.control.orders import in_words, length_in_words
from fogward_agent.control.parts import AgentParts, order_reply, require_public_host, seconds_of
from fogward_agent.control.reversible import ReversibleOrder
from fogward_agent.control.service import order, query
from fogward_agent.control.view import NodeView
from fogward_agent.notify.advice import ADVICE
from fogward_core.base.kinds import Kind
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.response.expectations import Expectation
from fogward_proto.v1 import control_pb2 as wire


@query("Expectations")
async def expectations(agent: NodeView, request: wire.Question) -> wire.ExpectationsReply:
    entries = agent.node.responder.expectations.entries(agent.now())
    return wire.ExpectationsReply(
        node=agent.node.name, exceptions=exception_messages(agent, entries)
    )


@order("Expect", logged_as="expect")
async def expect(agent: AgentParts, request: wire.ExpectRequest) -> wire.OrderReply:
    kind = _checked_kind(agent, request)
    identity = identify(request.device, agent.node.site)
    destination = (
        parse_destination(request.destination) if request.HasField("destination") else None
    )
    added = Expectation(
        identity.mac or identity.host, kind, destination, seconds_of(request, "expect")
    )
    change = ReversibleOrder(agent, request.device)
    events = agent.node.expect(added, time.monotonic())
    length = length_in_words(added.seconds_left)
    change.record(f"Excused {_in_words(agent, identity.host, added)}, {length}.")
    reply = order_reply(agent, await agent.guard.complete_order(events))
    reply.exceptions.extend(exception_messages(agent, [added]))
    return reply


@order("RemoveExpectation", logged_as="expect no longer")
async def remove_expectation(agent: AgentParts, request: wire.ExpectRequest) -> wire.OrderReply:
    kind = _checked_kind(agent, request)
    held = [each for each in exceptions_of(agent, request.device) if each.kind is kind]
    destination = request.destination if request.HasField("destination") else None
    # An exception that was made from a finding may hold a name that nobody could have given.
    if destination is not None and all(each.destination != destination for each in held):
        destination = parse_destination(destination)
    if not (removed := [each for each in held if each.destination == destination]):
        others = ", ".join(
            f"--to {e.destination}" if e.destination else "no --to" for e in held[:5]
        )
        hint = f"; it has {kind} with {others}" if held else "; `fogward expect` lists them"
        raise InputError(f"{request.device} has no such exception{hint}")
    identity = identify(request.device, agent.node.site)
    change = ReversibleOrder(agent, request.device)
    for each in removed:
        agent.node.responder.expectations.remove(each)
    change.record(f"Stopped excusing {_in_words(agent, identity.host, removed[0])}.")
    reply = order_reply(agent, await agent.guard.complete_order())
    reply.exceptions.extend(exception_messages(agent, removed))
    return reply


def _in_words(agent: AgentParts, host: str, exception: Expectation) -> str:
    """As in "192.168.1.5 (camera) for flooding a target (anywhere)"."""
    where = in_words(agent, exception.destination) if exception.destination else "anywhere"
    return f"{in_words(agent, host)} for {ADVICE[exception.kind].title.lower()} ({where})"


def _checked_kind(agent: AgentParts, request: wire.ExpectRequest) -> Kind:
    """The request's kind, once it is clear that the order can be meant for this node."""
    if request.fleet:
        require_public_host(agent, request.device)
    return parse_kind(request.kind)
