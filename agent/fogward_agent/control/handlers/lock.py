"""The handlers of `fogward lock` and `unlock`."""

import asyncio

from fogward_agent.control.locks import LockOrder, lock_message
from fogward_agent.control.orders import in_words
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import order, query
from fogward_agent.control.view import NodeView
from fogward_agent.lock_advisor import suggested_devices
from fogward_core.base.text import counted
from fogward_core.devices.hosts import HostIdentity
from fogward_proto.v1 import control_pb2 as wire


@query("Locks")
async def locks(agent: NodeView, request: wire.Question) -> wire.LocksReply:
    def message(host: HostIdentity) -> wire.LockedDevice:
        name = agent.node.inventory.name_of(host.mac or host.host)
        lock = lock_message(agent.node.locks, host.mac or host.host)
        return wire.LockedDevice(host=host.host, mac=host.mac, name=name, lock=lock)

    return wire.LocksReply(
        node=agent.node.name,
        mode=agent.mode,
        suggested=[message(each) async for each in suggested_devices(agent.node)],
        locked=[message(host) for host, _ in agent.node.locks.locked()],
    )


@order("Lock", logged_as=lambda request: f"lock {request.device!a}" * bool(request.mud) or "lock")
async def lock(agent: AgentParts, request: wire.LockRequest) -> wire.OrderReply:
    permits, remarks = None, list[str]()
    if request.mud:
        from fogward_core.locks.mud import read_mud

        permits, remarks = await asyncio.to_thread(read_mud, request.mud)
    table, device, at = agent.node.locks, request.device, agent.date()
    change = LockOrder(agent, device)
    made = table.lock(device, at, force=request.force, mud=permits)
    who = in_words(agent, change.host.host)
    if made is change.before.lock:
        reply = order_reply(agent, await agent.guard.complete_order())
        reply.summary = f"{who} is locked already, so nothing has changed."
        return reply
    places = {each.destination for each in table.permits(device, at)}
    source = "a MUD file" if request.mud else "its profile"
    if made.forced:
        remarks.append(f"The lock may get in its way, as {table.why_not_lockable(device)}.")
    if not change.host.mac:
        remarks.append("No MAC is known for it, so this holds for whichever host has that address.")
    summary = f"Locked {who} to {source}, which has {counted(len(places), 'destination')}"
    return await change.complete(f"{summary}{', by force' * made.forced}.", remarks)


@order("Unlock", logged_as="unlock")
async def unlock(agent: AgentParts, request: wire.HostRequest) -> wire.OrderReply:
    change = LockOrder(agent, request.host)
    agent.node.locks.unlock(request.host)
    remarks = ["The setting lock_settled will not lock it again."] * agent.settings.lock_settled
    return await change.complete(f"Unlocked {in_words(agent, change.host.host)}.", remarks)
