"""The handlers of `fogward sanctions`, `block` and `release`."""

import time
from collections.abc import Mapping
from contextlib import suppress

from fogward_agent.control.device_names import takes_domains
from fogward_agent.control.findings import exceptions_added
from fogward_agent.control.handlers.blocked_destinations import (
    block_destination,
    blocks_in_force,
    destination_of,
    release_destination,
)
from fogward_agent.control.handlers.label import lesson_reply
from fogward_agent.control.orders import in_words, length_in_words, remark
from fogward_agent.control.parts import AgentParts, order_reply, require_public_host
from fogward_agent.control.reversible import ReversibleOrder
from fogward_agent.control.service import order, query
from fogward_agent.control.view import NodeView
from fogward_core.base.kinds import LOUD, Kind
from fogward_core.base.text import counted
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.labels.selection import FlowSelection
from fogward_core.response.sanctions import ActiveSanction
from fogward_proto.v1 import control_pb2 as wire


@query("Sanctions")
async def sanctions(agent: NodeView, request: wire.SanctionsRequest) -> wire.SanctionsReply:
    is_limited, wanted = request.HasField("limit"), set(request.devices)
    dropped, standing = {} if is_limited else await agent.dropped(), agent.sanctions()
    standing.sort(key=lambda each: (not each.local, each.sanction.seconds - each.seconds_left))
    limit = request.limit if is_limited else len(standing)
    listed = standing[:limit]
    listed += (e for e in standing[limit:] if (e.sanction.mac or e.sanction.host) in wanted)
    return wire.SanctionsReply(
        node=agent.node.name,
        mode=agent.mode,
        firewall_problem=agent.firewall_problem,
        sanctions=[sanction_in_force(each, dropped) for each in listed],
        omitted=len(standing) - len(listed),
        blocked=blocks_in_force(agent),
    )


@order("Block", logged_as="block")
@takes_domains
async def block(agent: AgentParts, request: wire.BlockRequest) -> wire.OrderReply:
    if destination := destination_of(agent.node, request.host):
        return await block_destination(agent, destination, request)
    if request.fleet:
        require_public_host(agent, request.host)
    why = request.reason or "blocked by the operator"
    change = ReversibleOrder(agent, request.host)
    events = agent.guard.block(request.host, request.seconds, why)
    who, length = in_words(agent, events[0].sanction.host), length_in_words(request.seconds)
    change.record(f"Blocked {who} {length}{remark(request.reason)}.")
    reply = order_reply(agent, await agent.guard.complete_order(events))
    site = agent.node.site
    binding = site.bindings.get(identify(request.host, site).address)
    if binding and not reply.events[0].mac and site.bindings.is_shared(binding.mac):
        reply.shared_mac = binding.mac
    return reply


@order("Release", logged_as="release")
@takes_domains
async def release(agent: AgentParts, request: wire.HostRequest) -> wire.OrderReply:
    if destination := destination_of(agent.node, request.host):
        return await release_destination(agent, destination)
    change = ReversibleOrder(agent, request.host)
    events = agent.node.responder.release(request.host)
    change.record(f"Released {in_words(agent, events[0].sanction.host)} from its sanction.")
    return order_reply(agent, await agent.guard.complete_order(events))


@order("ReleaseFalsePositive", logged_as="release as a false positive")
async def release_false_positive(
    agent: AgentParts, request: wire.FalsePositiveRequest
) -> wire.LessonReply:
    """Releases a host, and adds narrow exceptions for what it was accused of.

    The model is taught only if its own verdicts were the accusation. It knows no hosts, so to
    teach it that one host's scan is benign would hide every other's, here and at the peers.
    """
    node, host, now = agent.node, request.host, time.monotonic()
    if request.fleet:
        require_public_host(agent, host)
    before = node.responder.expectations.entries(now)
    alerted = {each.kind for each in node.findings(host) if each.event == "alert"}
    change = ReversibleOrder(agent, host)
    events = node.excuse(host, now)
    try:
        events += node.responder.release(host)  # such as an operator's block
    except InputError:
        events += node.responder.clear(host)
    lesson = None
    # Beside a loud alert, the flagged flows are those of the scan or the flood.
    if Kind.LEARNED in ({each.sanction.kind for each in events} or alerted) and not alerted & LOUD:
        # By its MAC, as the flows from its address may be the next holder's.
        device = (events[0].sanction.mac if events else None) or host
        with suppress(InputError):  # the node has forgotten the flows
            lesson = node.correct(FlowSelection(device, flagged_only=True), False, now)
    added = exceptions_added(agent, before, now)
    who = in_words(agent, identify(host, node.site).host)
    done = "Released" if events else "Cleared"
    excused = f", with {counted(len(added), 'exception')} for what it did" if added else ""
    change.record(f"{done} {who} as a false alarm{excused}.", lesson)
    return await lesson_reply(agent, lesson, events, added)


def sanction_in_force(standing: ActiveSanction, dropped: Mapping[str, int]) -> wire.SanctionInForce:
    sanction = standing.sanction
    return wire.SanctionInForce(
        host=sanction.host,
        mac=sanction.mac,
        local=standing.local,
        action=sanction.action.name.lower(),
        strength=sanction.strength,
        at=sanction.at,
        seconds=sanction.seconds,
        seconds_left=max(standing.seconds_left, 0),  # it ends at the next tick
        packets_dropped=dropped.get(sanction.mac or sanction.host, 0),
        reason=sanction.reason,
        kind=sanction.kind,
        peers=sanction.peers,
        stops=[wire.TrafficMatch(**each._asdict()) for each in sanction.stops],
        effect=sanction.effect,
    )
