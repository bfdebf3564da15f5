"""The handler of the rpc Evidence, from which the console draws a finding."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_core.base.addresses import format_address
from fogward_core.response.samples import FindingEvidence
from fogward_proto.v1 import control_pb2 as wire


@query("Evidence")
async def evidence(agent: AgentParts, request: wire.HostRequest) -> wire.EvidenceReply:
    found = agent.node.evidence(request.host)
    return wire.EvidenceReply(node=agent.node.name, evidence=map(_message, found))


def _message(found: FindingEvidence) -> wire.FindingEvidence:
    rows = found.calls.tolist()
    calls = [
        wire.EvidenceCall(
            at=at,
            address=format_address(address),
            protocol=protocol,
            port=port,
            answered=answered,
            sent=int(min(sent, 2**63)),
            received=int(min(received, 2**63)),
            seconds=round(seconds, 3),
        )
        for _, at, address, protocol, port, answered, sent, received, seconds in rows
    ]
    return wire.FindingEvidence(
        kind=found.kind,
        destination=found.destination,
        calls=calls,
        total_calls=found.total_calls,
        lookups=found.lookups,
    )
