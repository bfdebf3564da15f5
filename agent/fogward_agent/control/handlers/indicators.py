"""The handlers of `fogward indicators`, and of the sharing that follows a confirmation."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fogward_agent.control.orders import length_in_words, record_order
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import order, query
from fogward_agent.history.orders import current_call
from fogward_core.base.addresses import format_address
from fogward_core.base.notices import Notice
from fogward_core.devices.hosts import identify, name_of_device
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import MAX_INDICATORS, MAX_PER_MESSAGE, Statement
from fogward_core.response.indicators import last_calls, proposals
from fogward_proto.v1 import control_pb2 as wire

if TYPE_CHECKING:
    from fogward_agent.gossip.indicators import FleetIndicators

MAX_CALLERS = 50  # of one indicator, the latest


@query("Indicators")
async def indicators(agent: AgentParts, request: wire.Question) -> wire.IndicatorsReply:
    node, reply = agent.node, wire.IndicatorsReply(node=agent.node.name)
    if not agent.indicators:
        return reply
    table = agent.indicators.table
    longest = {each.destination: each for each in table.in_force()}
    calls = last_calls(longest, node.profiles)
    for each in sorted(longest.values(), key=lambda each: -each.at):
        shown = reply.indicators.add(
            destination=each.destination,
            kind=each.kind,
            operator=each.operator,
            at=each.at,
            seconds_left=max(table.seconds_left(each, time.time(), time.monotonic()), 0),
        )
        callers = sorted(calls.get(each.destination, {}).items(), key=lambda call: -call[1])
        for profile, date in callers[:MAX_CALLERS]:
            mac = node.site.mac_of(profile.host)
            host = name_of_device(mac, node.site) if mac else format_address(profile.host)
            name = node.inventory.name_of(mac or host)
            shown.callers.add(host=host, mac=mac, name=name, last_seen=date)
    return reply


@query("HeldIndicators")
async def held(agent: AgentParts, request: wire.HeldIndicatorsRequest) -> wire.SignedIndicators:
    fleet = _require_keys(agent)
    if request.indicator:
        found = [each for each in fleet.table.in_force() if each.destination == request.indicator]
    else:
        found = fleet.of_order(request.order)
    if not found:
        what = repr(request.indicator) if request.indicator else "that order"
        raise InputError(f"no indicator is in force for {what}; `fogward indicators` lists them")
    return wire.SignedIndicators(sealed=[each.sealed for each in found])


@order("ShareIndicators", logged_as="share or withdraw indicators")
async def share(agent: AgentParts, request: wire.SignedIndicators) -> wire.OrderReply:
    fleet = _require_keys(agent)
    if not 0 < len(request.sealed) <= MAX_INDICATORS:
        raise InputError(f"an order has 1 to {MAX_INDICATORS:,} indicators")
    statements = list(map(fleet.read, request.sealed))
    made = [each for each in statements if not each.withdraws]
    held = sum(not each.withdraws for each in fleet.table.statements())
    if made and held + len(made) > MAX_INDICATORS:
        raise InputError(f"the fleet has its limit of {MAX_INDICATORS:,} indicators until some end")
    if any(each.until <= max(time.time(), fleet.table.horizon) for each in made):
        raise InputError("by this node's clock the indicator has expired: check both clocks")
    fleet.take(statements, is_order=True)
    if made:
        fleet.made_for.update({each.id: request.confirmed_host for each in made})
        whom = "with the fleet" if agent.gossip else "on this node, which has no peers,"
        length = length_in_words(made[0].until - made[0].at)
        summary = f"Shared {whom} {length}: {_listed(made)}."
    else:
        summary = f"Withdrew from the fleet: {_listed(statements)}."
        gone = {each.destination for each in statements}
        if kept := [each for each in fleet.table.in_force() if each.destination in gone]:
            summary += f" Another confirmation keeps {_listed(kept)} in force."
    record_order(agent, summary)
    await fleet.save()
    return order_reply(agent, await agent.guard.complete_order())


def proposed(
    agent: AgentParts, device: str, findings: Iterable[Notice]
) -> list[wire.ProposedIndicator]:
    """What these open findings of a device have to share. An order's are kept for `undo`."""
    if not agent.indicators:
        return []
    node, meant = agent.node, {(each.kind, each.destination) for each in findings}
    identity = identify(device, node.site)
    open_ = node.responder.findings.open(identity)
    chosen = [each for each in open_ if (each.notice.kind, each.notice.destination) in meant]
    found = proposals(chosen, node.profiles.of(identity.address), node.profiles, node.site)
    if (call := current_call.get()) and call.order:
        agent.indicators.confirmed[call.order.number] = {
            (identity.host, e.destination) for e in found
        }
    return [wire.ProposedIndicator(**each._asdict()) for each in found[:MAX_PER_MESSAGE]]


def _require_keys(agent: AgentParts) -> "FleetIndicators":
    if not agent.indicators:
        raise InputError("this node has no keys, so it is in no fleet and holds no indicators")
    return agent.indicators


def _listed(statements: Iterable[Statement]) -> str:
    return ", ".join(dict.fromkeys(each.destination for each in statements))
