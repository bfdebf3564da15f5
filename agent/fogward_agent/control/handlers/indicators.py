"""The handlers of `fogward indicators`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Indicators")
async def indicators(agent: AgentParts, request: wire.Question) -> wire.IndicatorsReply:
    return wire.IndicatorsReply(node=agent.node.name)
