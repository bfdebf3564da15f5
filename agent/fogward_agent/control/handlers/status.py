"""The handler of `fogward status`."""

import time
from collections import Counter

from fogward_agent.control.findings import finding_message
from fogward_agent.control.handlers.blocklists import blocklist_states
from fogward_agent.control.handlers.label import sharing_state
from fogward_agent.control.handlers.model import report_model
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_agent.lock_advisor import suggested_devices
from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action
from fogward_core.detectors.protocols import AveragesParameters
from fogward_proto.v1 import control_pb2 as wire

MAX_LISTED = 100
_MAX_NOTE_LENGTH = 300


@query("Status")
async def status(agent: AgentParts, request: wire.Question) -> wire.StatusReply:
    model, keyring = report_model(agent.deployer), agent.keyring
    reply = wire.StatusReply(
        detector=model.detector,
        learner=model.learner or None,
        model=model.model or None,
        model_problem=model.problem or None,
        sources=[
            wire.Source(
                name=each.name,
                read=each.read,
                skipped=each.skipped,
                lost=each.lost,
                last_record_age=each.age,
                note=each.status_note[:_MAX_NOTE_LENGTH],
            )
            for each in agent.sources
            if each.is_input or each.note
        ],
        notices=[wire.Notice(**each) for each in agent.guard.event_log.notices],
        quiet_seconds_left=agent.node.quiet.seconds_left(time.monotonic()) or None,
        corrections=sharing_state(agent),
        key_revoked=bool(keyring and keyring.identity.certificate in keyring.revocations),
        privacy_rounds_left=_privacy_rounds_left(agent) if agent.settings.privacy_epsilon else None,
        not_sharing=agent.gossip.not_sharing() if agent.gossip and agent.node.ledger else [],
        problems=[wire.Problem(**each._asdict()) for each in agent.metrics.problems.listed()],
    )
    reply.MergeFrom(await node_status(agent))
    return reply


async def node_status(agent: NodeView) -> wire.StatusReply:
    """The part of the status that a replay has too."""
    suggested = [each async for each in suggested_devices(agent.node)]
    actions = Counter(each.sanction.action for each in agent.sanctions())
    agent.node.inventory.catch_up()
    findings = agent.node.findings()
    alerts = [each for each in findings if each.event == "alert"]
    noted = dict.fromkeys(each.host for each in findings if each.event == "note" and each.host)
    return wire.StatusReply(
        node=agent.node.name,
        mode=agent.mode,
        firewall_problem=agent.firewall_problem,
        blocked=actions[Action.BLOCK],
        rate_limited=actions[Action.RATE_LIMIT],
        alerts=[finding_message(each) for each in alerts_to_list(alerts)],
        devices=len(agent.node.inventory),
        locked=len(agent.node.locks.locked()),
        locks_suggested=len(suggested),
        time=agent.date(),
        blocklists=blocklist_states(agent),
        open_alerts=len(alerts),
        open_notes=len(findings) - len(alerts),
        noted_hosts=list(noted)[:MAX_LISTED],
    )


def alerts_to_list(alerts: list[Notice]) -> list[Notice]:
    """Up to MAX_LISTED of the alerts, in their order.

    The devices take turns, and in each turn the confirmed alerts come last. So neither a device
    with many alerts nor the answered ones can hide an older alert that needs a decision.
    """
    turns, places = Counter[str | None](), []
    for index, each in sorted(enumerate(alerts), key=lambda pair: pair[1].confirmed):
        turns[device := each.mac or each.host] += 1
        places.append((turns[device], each.confirmed, index))
    return [alerts[index] for index in sorted(index for *_, index in sorted(places)[:MAX_LISTED])]


def _privacy_rounds_left(agent: AgentParts) -> int | None:
    from fogward_agent.learning.privacy.mechanism import PrivateSteps

    detector = agent.node.detector
    if isinstance(detector, AveragesParameters) and isinstance(detector.privacy, PrivateSteps):
        budget = detector.privacy.budget
        return budget.rounds_left if budget.is_known else None
    return None
