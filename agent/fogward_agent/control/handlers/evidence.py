"""The handler of the rpc Evidence, from which the console draws a finding."""

from fogward_agent.control.evidence import evidence_message
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_proto.v1 import control_pb2 as wire


@query("Evidence")
async def evidence(agent: NodeView, request: wire.HostRequest) -> wire.EvidenceReply:
    found = agent.node.evidence(request.host)
    return wire.EvidenceReply(node=agent.node.name, evidence=map(evidence_message, found))
