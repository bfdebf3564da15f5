"""The handlers of `fogward blocklists`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Blocklists")
async def blocklists(agent: AgentParts, request: wire.Question) -> wire.BlocklistsReply:
    return wire.BlocklistsReply(node=agent.node.name)
