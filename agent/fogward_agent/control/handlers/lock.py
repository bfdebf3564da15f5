"""The handlers of `fogward lock` and `unlock`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Locks")
async def locks(agent: AgentParts, request: wire.Question) -> wire.LocksReply:
    return wire.LocksReply(node=agent.node.name)


@query("Lock")
async def lock(agent: AgentParts, request: wire.LockRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)


@query("Unlock")
async def unlock(agent: AgentParts, request: wire.HostRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)
