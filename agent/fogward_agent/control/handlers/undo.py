"""The handlers of `fogward undo`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Undo")
async def undo(agent: AgentParts, request: wire.UndoRequest) -> wire.OrderReply:
    return wire.OrderReply(node=agent.node.name)
