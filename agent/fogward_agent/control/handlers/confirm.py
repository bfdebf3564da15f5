"""The handler of `fogward confirm`."""

import time

from fogward_agent.control.destinations import parse_destination
from fogward_agent.control.findings import finding_message, parse_kind
from fogward_agent.control.handlers.indicators import proposed
from fogward_agent.control.handlers.label import lesson_reply
from fogward_agent.control.orders import in_words
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.reversible import ReversibleOrder
from fogward_agent.control.service import order, query
from fogward_core.base.kinds import Kind
from fogward_core.base.notices import Notice
from fogward_core.base.text import counted
from fogward_core.devices.hosts import identify
from fogward_core.response.confirmation import findings_meant
from fogward_proto.v1 import control_pb2 as wire


@order("Confirm", logged_as="confirm as an attack")
async def confirm(agent: AgentParts, request: wire.ConfirmRequest) -> wire.LessonReply:
    node, device = agent.node, request.device
    kind, destination = _narrowing(agent, request)
    change = ReversibleOrder(agent, device)
    findings, lesson = node.confirm(device, kind, destination, time.monotonic())
    who = in_words(agent, identify(device, node.site).host)
    summary = f"Confirmed {_in_words(findings, who)}"
    if lesson and len(lesson.learned):
        summary += f", and taught the model {counted(len(lesson.learned), 'flow')}"
    change.record(f"{summary}.", lesson)
    reply = await lesson_reply(agent, lesson, [], [])
    reply.confirmed.extend(map(finding_message, findings))
    reply.proposed.extend(proposed(agent, device, findings))
    return reply


@query("ProposeIndicators")
async def propose(agent: AgentParts, request: wire.ConfirmRequest) -> wire.ProposalsReply:
    node, identity = agent.node, identify(request.device, agent.node.site)
    open_ = node.responder.findings.open(identity)
    meant = findings_meant(identity.host, open_, *_narrowing(agent, request))
    found = proposed(agent, request.device, [each.notice for each in meant])
    return wire.ProposalsReply(node=node.name, proposed=found)


def _narrowing(agent: AgentParts, request: wire.ConfirmRequest) -> tuple[Kind | None, str | None]:
    node, device = agent.node, request.device
    kind = parse_kind(request.kind) if request.HasField("kind") else None
    destination = request.destination if request.HasField("destination") else None
    # A finding may be about a name that nobody could have given.
    if destination is not None and all(e.destination != destination for e in node.findings(device)):
        destination = parse_destination(destination)
    return kind, destination


def _in_words(findings: list[Notice], who: str) -> str:
    if len(findings) > 1:
        return f"{len(findings)} findings about {who} as attacks"
    to = f" to {findings[0].destination}" if findings[0].destination else ""
    return f"the finding {findings[0].kind}, from {who}{to}, as an attack"
