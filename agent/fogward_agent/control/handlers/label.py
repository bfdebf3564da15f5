"""The handlers of `fogward label`.

An operator's labels are the node's "corrections". Peers take them only with an operator's
signature, so the node hands out a draft, and the command sends it back signed.
"""

import math
import time

import numpy as np

from fogward_agent.control.destinations import spell_network
from fogward_agent.control.findings import (
    exception_messages,
    exceptions_added,
    exceptions_of,
    finding_message,
)
from fogward_agent.control.handlers.indicators import proposed
from fogward_agent.control.orders import in_words, length_in_words, record_order
from fogward_agent.control.parts import AgentParts, date_of, order_reply, require_public_host
from fogward_agent.control.reversible import ReversibleOrder
from fogward_agent.control.service import order, query
from fogward_agent.notify.events import EventJson
from fogward_core.base.text import counted
from fogward_core.detectors.protocols import Pretrained, SharesCorrections
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.federation.gossip.summary import Summary
from fogward_core.labels.processor import TeachingResult
from fogward_core.labels.selection import FlowSelection
from fogward_core.response.expectations import Expectation
from fogward_core.response.sanctions import SanctionEvent
from fogward_proto.v1 import control_pb2 as wire

DEFAULT_INTERVAL = 3600.0


@order("Label", logged_as=lambda request: f"label as {'attack' if request.attack else 'benign'}")
async def label(agent: AgentParts, request: wire.LabelRequest) -> wire.LessonReply:
    if request.fleet:
        require_public_host(agent, request.host)
    selection = _selection(request)
    who = in_words(agent, identify(request.host, agent.node.site).host)
    change = ReversibleOrder(agent, request.host)
    now = time.monotonic()
    try:
        lesson = agent.node.correct(selection, request.attack, now)
    except InputError as error:
        hint = "" if request.HasField("since") else ". Without --since, one hour is searched"
        raise InputError(f"{error}{hint}") from None
    taught = f"Taught the model that {counted(len(lesson.learned), 'flow')} of {who}"
    taught += " was" if len(lesson.learned) == 1 else " were"
    if request.attack:
        confirmed = agent.node.confirm_covered(selection)
        change.record(f"{taught} an attack.", lesson)
        reply = await lesson_reply(agent, lesson, [], exceptions_of(agent, request.host))
        reply.confirmed.extend(map(finding_message, confirmed))
        reply.proposed.extend(proposed(agent, request.host, confirmed))
        return reply
    before = agent.node.responder.expectations.entries(now)
    events: list[SanctionEvent] = []
    try:
        events = agent.node.excuse(request.host, now, selection)
    finally:  # the label stands even if there is no room for its exceptions
        change.record(f"{taught} benign.", lesson)
    return await lesson_reply(agent, lesson, events, exceptions_added(agent, before, now))


@order("Quiet", logged_as="quiet")
async def quiet(agent: AgentParts, request: wire.QuietRequest) -> wire.OrderReply:
    period, now = agent.node.quiet, time.monotonic()
    ends = now + period.seconds_left(now)
    period.declare(request.seconds, now)

    async def undo() -> list[EventJson]:
        period.declare(max(ends - time.monotonic(), 0), time.monotonic())
        return await agent.guard.complete_order()

    summary = f"Vouched for all local devices {length_in_words(request.seconds)}."
    summary = summary if request.seconds else "Ended the quiet period."
    record_order(agent, summary, subjects=["quiet"], undo=undo)
    return order_reply(agent, await agent.guard.complete_order())


@query("Corrections")
async def corrections(agent: AgentParts, request: wire.Question) -> wire.CorrectionsReply:
    reply = wire.CorrectionsReply(node=agent.node.name, corrections=sharing_state(agent))
    if reply.corrections == "unshared" and (draft := _draft(agent)):
        from fogward_proto.pki.sealing import encode_summary

        reply.draft = encode_summary(draft)
    return reply


@order("Share", logged_as="share the corrections")
async def share(agent: AgentParts, request: wire.ShareRequest) -> wire.CorrectionsReply:
    from fogward_proto.pki.sealing import unseal

    if not (agent.keyring and agent.node.ledger and (draft := _draft(agent))):
        raise InputError("this node has no corrections to share")
    signed = unseal(request.sealed, agent.keyring.identity.authority, agent.keyring.revocations)
    if not _same_content(signed, draft) or signed.version < draft.version:
        raise InputError("what was signed is not the node's present draft; share it again")
    agent.node.ledger.receive(signed, time.monotonic())
    record_order(agent, "Signed this node's corrections for its peers.")
    await agent.guard.complete_order(learning=True)
    return wire.CorrectionsReply(node=agent.node.name, corrections=sharing_state(agent))


def sharing_state(agent: AgentParts) -> str | None:
    """Whether the node's corrections are `shared` or `unshared`, or None if it has none."""
    if not (agent.node.ledger and (draft := _draft(agent))):
        return None
    held = agent.node.ledger.save(time.monotonic())
    return "shared" if any(_same_content(each.summary, draft) for each in held) else "unshared"


async def lesson_reply(
    agent: AgentParts,
    lesson: TeachingResult | None,
    events: list[SanctionEvent],
    exceptions: list[Expectation],
) -> wire.LessonReply:
    """Saves what was learned, applies the events, and reports both."""
    entries = await agent.guard.complete_order(events, learning=True)
    reply = wire.LessonReply(
        node=agent.node.name,
        mode=agent.guard.mode,
        firewall_problem=agent.guard.firewall_problem,
        events=[wire.Event(**each) for each in entries],
        exceptions=exception_messages(agent, exceptions),
        corrections=sharing_state(agent),
    )
    if isinstance(deciding := agent.node.deciding, Pretrained):
        reply.deep_model = deciding.name
    if lesson:
        reply.learned, reply.replaced = len(lesson.learned), len(lesson.replaced)
        reply.repeated, reply.hampered = lesson.repeated, lesson.hampered
    return reply


def _draft(agent: AgentParts) -> Summary | None:
    node = agent.node
    if not (agent.keyring and node.ledger and isinstance(node.detector, SharesCorrections)):
        return None
    draft = node.ledger.draft_corrections()
    return draft if any(each.any() for each in draft.tensors.values()) else None


def _selection(request: wire.LabelRequest) -> FlowSelection:
    now = time.time()
    until = date_of(request.until, now, otherwise=math.inf)
    since = date_of(request.since, now, otherwise=min(until, now) - DEFAULT_INTERVAL)
    if not since <= until:
        raise InputError("--since must come before --until")
    peer = spell_network(request.to) if request.HasField("to") else None
    port = request.port if request.HasField("port") else None
    return FlowSelection(request.host, since, until, peer, port)


def _same_content(one: Summary, other: Summary) -> bool:
    return (
        (one.origin, one.basis) == (other.origin, other.basis)
        and one.tensors.keys() == other.tensors.keys()
        and all(np.array_equal(each, other.tensors[name]) for name, each in one.tensors.items())
    )
