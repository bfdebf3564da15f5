"""A finding's evidence as the message of control.proto."""

from fogward_core.base.addresses import format_address
from fogward_core.response.samples import FindingEvidence
from fogward_proto.v1 import control_pb2 as wire


def evidence_message(found: FindingEvidence) -> wire.FindingEvidence:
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
