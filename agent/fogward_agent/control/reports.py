"""The answers to an operator's questions. Nothing here changes the node."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from google.protobuf.json_format import ParseDict

from fogward_agent.config.settings import Settings
from fogward_agent.control.corrections import Corrector
from fogward_agent.control.models import report_model
from fogward_agent.control.peer_report import report_peers
from fogward_agent.gossip.component import Gossip
from fogward_agent.guard import Guard
from fogward_agent.learning.deployer import Deployer
from fogward_agent.learning.privacy.mechanism import PrivateSteps
from fogward_agent.runtime.problems import Problems
from fogward_agent.sources.source import Source
from fogward_core.base.teachers import is_corrections
from fogward_core.base.verdicts import Action
from fogward_core.detectors.protocols import Averaging, Influence
from fogward_core.response.sanctions import Standing
from fogward_proto.pki.keyring import Keyring
from fogward_proto.v1 import control_pb2 as wire

_LONGEST_PROBLEM = 300


class Reports:
    def __init__(
        self,
        guard: Guard,
        intakes: Sequence[Source],
        gossip: Gossip | None,
        corrector: Corrector,
        deployer: Deployer,
        keyring: Keyring | None,
        settings: Settings,
        problems: Problems,
    ) -> None:
        self._guard = guard
        self._node = guard.node
        self._intakes = intakes
        self._gossip = gossip
        self._corrector = corrector
        self._deployer = deployer
        self._keyring = keyring
        self._problems = problems
        self._prior = settings.prior
        self._aggregator = settings.aggregator

    def status(self) -> wire.StatusReply:
        standing = self._node.responder.standing(time.monotonic())
        actions = Counter(each.sanction.action for each in standing)
        model, keyring = report_model(self._deployer), self._keyring
        return wire.StatusReply(
            node=self._node.name,
            mode=self._guard.mode,
            firewall_problem=self._guard.firewall_problem,
            detector=model.detector,
            learner=model.learner or None,
            model=model.model or None,
            model_problem=model.problem or None,
            blocked=actions[Action.BLOCK],
            rate_limited=actions[Action.RATE_LIMIT],
            sources=[
                wire.Source(
                    name=each.name,
                    read=each.read,
                    skipped=each.skipped,
                    lost=each.lost,
                    last_record_age=each.age,
                    note=each.note[:_LONGEST_PROBLEM],
                )
                for each in self._intakes
            ],
            notices=[ParseDict(each, wire.Notice()) for each in self._guard.journal.notices],
            quiet_seconds_left=self._node.quiet.seconds_left(time.monotonic()) or None,
            corrections=self._corrector.state,
            key_revoked=bool(keyring and keyring.identity.certificate in keyring.revocations),
            privacy_rounds_left=self._privacy_rounds_left(),
            problems=[wire.Problem(**each._asdict()) for each in self._problems.listed()],
        )

    async def sanctions(self) -> wire.SanctionsReply:
        dropped = await self._guard.dropped()
        standing = self._node.responder.standing(time.monotonic())
        standing.sort(key=lambda each: (not each.local, each.sanction.seconds - each.seconds_left))
        return wire.SanctionsReply(
            node=self._node.name,
            mode=self._guard.mode,
            firewall_problem=self._guard.firewall_problem,
            sanctions=[_in_force(each, dropped) for each in standing],
        )

    async def explain(self, host: str) -> wire.ExplainReply:
        found, policy = self._node.explain(host, time.monotonic()), self._node.responder.policy
        standing = found.standing
        return wire.ExplainReply(
            node=self._node.name,
            mode=self._guard.mode,
            host=found.host,
            mac=found.mac,
            local=found.local,
            exemption=found.exemption,
            sanction=_in_force(standing, await self._guard.dropped()) if standing else None,
            offences=found.offences,
            evidence=found.evidence,
            alert_evidence=policy.alert_evidence,
            rate_limit_evidence=policy.rate_limit_evidence,
            block_evidence=policy.block_evidence,
            flows=found.flows,
            flagged=found.flagged,
            behaviour=[wire.Behaviour(**asdict(each)) for each in found.behaviour],
            influences=[self._influence(each) for each in found.influences],
        )

    def allowlist(self) -> wire.AllowlistReply:
        allowed = [
            wire.Allowed(network=each.network, seconds_left=each.seconds_left, note=each.note)
            for each in self._node.responder.allowlist.entries(time.monotonic())
        ]
        return wire.AllowlistReply(node=self._node.name, allowed=allowed)

    def peers(self) -> wire.PeersReply:
        return report_peers(self._node, self._gossip, self._aggregator)

    def _privacy_rounds_left(self) -> int | None:
        detector = self._node.detector
        if isinstance(detector, Averaging) and isinstance(detector.privacy, PrivateSteps):
            budget = detector.privacy.budget
            return budget.rounds_left if budget.is_known else None
        return None

    def _influence(self, found: Influence) -> wire.Influence:
        if found.kind == "prior" and (fingerprint := self._deployer.lineup.detector_from):
            found = found._replace(kind="model", source=fingerprint)
        elif found.kind == "prior":
            found = found._replace(source=self._prior)
        elif is_corrections(found.source):
            found = found._replace(kind="corrections", source=found.source.partition("@")[2])
        return wire.Influence(**found._asdict())


def _in_force(standing: Standing, dropped: Mapping[str, int]) -> wire.SanctionInForce:
    sanction = standing.sanction
    return wire.SanctionInForce(
        host=sanction.host,
        mac=sanction.mac,
        local=standing.local,
        action=sanction.action.name.lower(),
        strength=sanction.strength,
        at=sanction.at,
        seconds=sanction.seconds,
        seconds_left=max(standing.seconds_left, 0),  # it ends at the next tick
        packets_dropped=dropped.get(sanction.mac or sanction.host, 0),
        reason=sanction.reason,
    )
