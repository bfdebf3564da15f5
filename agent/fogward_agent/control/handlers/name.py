"""The handlers of `fogward name`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Name")
async def name(agent: AgentParts, request: wire.NameRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)
