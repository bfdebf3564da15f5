"""The handler of `fogward explain`."""

from dataclasses import asdict

from fogward_agent.control.findings import exception_messages, exceptions_of, finding_message
from fogward_agent.control.handlers.blocked_destinations import blocks_in_force
from fogward_agent.control.handlers.sanctions import sanction_in_force
from fogward_agent.control.locks import lock_message
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.protocols import Influence
from fogward_proto.v1 import control_pb2 as wire


@query("Explain")
async def explain(agent: NodeView, request: wire.HostRequest) -> wire.ExplainReply:
    found = agent.node.explain(request.host, agent.now())
    standing, policy = found.standing, agent.node.responder.policy
    findings = sorted(agent.node.findings(request.host), key=lambda each: each.event != "alert")
    return wire.ExplainReply(
        node=agent.node.name,
        mode=agent.mode,
        host=found.host,
        mac=found.mac,
        local=found.local,
        exemption=found.exemption,
        sanction=sanction_in_force(standing, await agent.dropped()) if standing else None,
        lock=lock_message(agent.node.locks, request.host),
        offences=found.offences,
        evidence=found.evidence,
        alert_evidence=policy.alert_evidence,
        rate_limit_evidence=policy.rate_limit_evidence,
        block_evidence=policy.block_evidence,
        flows=found.flows,
        flagged=found.flagged,
        behaviour=[wire.Behaviour(**asdict(each)) for each in found.behaviour],
        influences=[_influence(agent, each) for each in found.influences],
        findings=[finding_message(each) for each in findings],
        exceptions=exception_messages(agent, exceptions_of(agent, request.host)),
        blocked=[] if found.local or found.exemption else blocks_in_force(agent, request.host),
    )


def _influence(agent: NodeView, found: Influence) -> wire.Influence:
    """Names the source of an influence as the operator knows it."""
    if found.kind == "prior":
        found = agent.name_prior(found)
    elif is_corrections(found.source):
        found = found._replace(kind="corrections", source=found.source.partition("@")[2])
    return wire.Influence(**found._asdict())
