"""The handlers of `fogward allow`."""

import time

from fogward_agent.control.parts import AgentParts, order_reply, seconds_of
from fogward_agent.control.service import order, query
from fogward_core.devices.allowlist import Allowance
from fogward_proto.v1 import control_pb2 as wire


@query("Allowlist")
async def allowlist(agent: AgentParts, request: wire.Question) -> wire.AllowlistReply:
    allowed = [
        wire.Allowed(network=each.network, seconds_left=each.seconds_left, note=each.note)
        for each in agent.node.responder.allowlist.entries(time.monotonic())
    ]
    return wire.AllowlistReply(node=agent.node.name, allowed=allowed)


@order("Allow", logged_as="allow")
async def allow(agent: AgentParts, request: wire.AllowRequest) -> wire.OrderReply:
    allowance = Allowance(request.network, seconds_of(request, "allow"), request.note)
    events = agent.node.responder.allow(allowance, time.monotonic())
    return order_reply(agent, await agent.guard.complete_order(events))


@order("Disallow", logged_as="disallow")
async def disallow(agent: AgentParts, request: wire.DisallowRequest) -> wire.OrderReply:
    agent.node.responder.allowlist.remove(request.network)
    return order_reply(agent, await agent.guard.complete_order())
