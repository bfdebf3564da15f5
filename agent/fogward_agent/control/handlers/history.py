"""The handlers of `fogward history`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("History")
async def history(agent: AgentParts, request: wire.HistoryRequest) -> wire.HistoryReply:
    return wire.HistoryReply(node=agent.node.name)
