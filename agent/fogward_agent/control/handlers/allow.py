"""The handlers of `fogward allow`."""

import time

from fogward_agent.control.destinations import spell_network
from fogward_agent.control.orders import in_words, length_in_words, remark
from fogward_agent.control.parts import AgentParts, order_reply, seconds_of
from fogward_agent.control.reversible import ReversibleOrder
from fogward_agent.control.service import order, query
from fogward_core.base.addresses import spell_mac_or_network
from fogward_core.base.macs import is_mac
from fogward_core.base.text import counted
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.hosts import name_of_device
from fogward_proto.v1 import control_pb2 as wire


@query("Allowlist")
async def allowlist(agent: AgentParts, request: wire.Question) -> wire.AllowlistReply:
    entries = agent.node.responder.allowlist.entries(time.monotonic())
    allowed = [_allowed_message(agent, each) for each in entries]
    return wire.AllowlistReply(node=agent.node.name, allowed=allowed)


@order("Allow", logged_as="allow")
async def allow(agent: AgentParts, request: wire.AllowRequest) -> wire.OrderReply:
    allowance = Allowance(request.network, seconds_of(request, "allow"), request.note)
    allowed = _allowed_message(agent, allowance)
    change = ReversibleOrder(agent, allowed.mac or allowed.host)
    locks_before = len(agent.node.locks.in_force())
    events = agent.node.responder.allow(allowance, time.monotonic())
    suspended = locks_before - len(agent.node.locks.in_force())
    who, length = in_words(agent, request.network), length_in_words(allowance.seconds_left)
    change.record(f"Exempted {who} from sanctions {length}{remark(request.note)}.")
    reply = order_reply(agent, await agent.guard.complete_order(events))
    reply.allowed.CopyFrom(allowed)
    if suspended:
        reply.remarks.append(f"That suspends {counted(suspended, 'lock')} for as long.")
    return reply


@order("Disallow", logged_as="disallow")
async def disallow(agent: AgentParts, request: wire.DisallowRequest) -> wire.OrderReply:
    allowed = _allowed_message(agent, Allowance(request.network, None, ""))
    change = ReversibleOrder(agent, allowed.mac or allowed.host)
    agent.node.responder.allowlist.remove(request.network)
    change.record(f"Took {in_words(agent, request.network)} off the allowlist.")
    reply = order_reply(agent, await agent.guard.complete_order())
    reply.allowed.CopyFrom(allowed)
    return reply


def _allowed_message(agent: AgentParts, allowance: Allowance) -> wire.Allowed:
    kept = spell_mac_or_network(allowance.network)
    message = wire.Allowed(network=kept, seconds_left=allowance.seconds_left, note=allowance.note)
    if is_mac(kept):
        message.host, message.mac = name_of_device(kept, agent.node.site), kept
    elif "/" not in (address := spell_network(kept)):
        message.host = address
    return message
