"""The handlers of an operator's blocks of networks and domains."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("BlockedDestinations")
async def blockeddestinations(
    agent: AgentParts, request: wire.Question
) -> wire.BlockedDestinationsReply:
    return wire.BlockedDestinationsReply(node=agent.node.name)
