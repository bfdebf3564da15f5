"""The handlers of `fogward confirm`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Confirm")
async def confirm(agent: AgentParts, request: wire.ConfirmRequest) -> wire.LessonReply:
    return wire.LessonReply(node=agent.node.name)
