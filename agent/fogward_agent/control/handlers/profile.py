"""The handlers of `fogward profile`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Profile")
async def profile(agent: AgentParts, request: wire.HostRequest) -> wire.ProfileReply:
    return wire.ProfileReply(node=agent.node.name)


@query("AddToProfile")
async def addtoprofile(agent: AgentParts, request: wire.ProfileRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)


@query("RemoveFromProfile")
async def removefromprofile(agent: AgentParts, request: wire.ProfileRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)
