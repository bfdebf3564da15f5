"""Forgery: source addresses that are not the sender's, and answers that nobody asked for."""

import numpy as np

from fogward_core.arrays import Mask, isin_sorted
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.ports import DNS
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding, loud_level
from fogward_core.behaviours.reasons import describe_duration, describe_peer, listed
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.features.pipeline import FeatureBatch

# Addresses in ten minutes, none of which has had an answer. A device that moves tries one or two.
SANCTION_FROM, BEYOND_RATE = 20, 100
MIN_FLOWS_FROM_FEW = 100  # in 20 s, as when a victim's address is sent to many reflectors
# DNS answers in ten minutes that met no question. A resolver sends the odd one too late.
MIN_UNASKED_ANSWERS = 30


class Forgery(Behaviour):
    """Finds a device that sends from addresses which it does not hold, and which never work.

    The hosts behind a router or a container host get answers, so they do not count. It needs
    flows that carry their sender's MAC.

    DNS answers that nobody asked for are forgery too. Either they are forged, to poison a cache,
    or the questions were, to make the sender flood its target.
    """

    kind = Kind.FORGERY

    def suspects(self, batch: FeatureBatch) -> Mask | None:
        if not (batch.peaks["forged_source"] or batch.peaks["from_service_port"]):
            return None
        suspect: Mask = (batch["forged_source"] > 0) & (batch["host_flows"] >= SANCTION_FROM * 0.9)
        is_answer = (batch.flows.src_port == DNS) & (batch["from_service_port"] > 0)
        is_answer &= batch["host_callers"] == 0  # or it is a resolver whose questions were missed
        suspect |= is_answer & (batch["host_failed"] >= MIN_UNASKED_ANSWERS * 0.75)
        return suspect & ~batch.answered

    def examine(self, flows: RecentFlows) -> Finding | None:
        return self._of_addresses(flows) or self._of_answers(flows)

    def _of_answers(self, flows: RecentFlows) -> Finding | None:
        is_answer = (flows.protocol == UDP) & (flows.src_port == DNS) & (flows.port != DNS)
        flows = flows.where(is_answer & ~flows.answered)
        if len(flows) < MIN_UNASKED_ANSWERS:
            return None
        level = loud_level(alert=False, agreed=flows.model_agrees, beyond_rate=False)
        targets = flows.addresses()
        reason = (
            f"sent {len(flows):,} DNS answers that nobody had asked for in "
            f"{describe_duration(flows.seconds)}, to "
            + listed([describe_peer(each, None) for each in targets])
        )
        stops = (TrafficMatch(None, UDP, None),)
        return Finding(self.kind, level, reason, flows.peers(MAX_PEERS), None, stops, flows)

    def _of_addresses(self, flows: RecentFlows) -> Finding | None:
        flows = flows.where(flows["forged_source"] > 0)
        flows = flows.where(~isin_sorted(np.sort(flows.source[flows.answered]), flows.source))
        sources = len(set(flows.source.tolist()))
        if sources < SANCTION_FROM and flows.most_within(20) < MIN_FLOWS_FROM_FEW:
            return None
        level = loud_level(
            alert=True, agreed=flows.model_agrees, beyond_rate=sources >= BEYOND_RATE
        )
        example = format_address(flows.batch.flows.src[flows.report].tobytes())
        forged = f"{sources:,} addresses that are not its own, such as {example},"
        if sources == 1:
            forged = f"the address {example}, which is not its own, {len(flows):,} times"
        targets = flows.addresses()
        reason = f"sent from {forged} in {describe_duration(flows.seconds)}, to " + listed(
            [describe_peer(each, None) for each in targets]
        )
        stops = flows.targets(targets)
        return Finding(self.kind, level, reason, flows.peers(MAX_PEERS), None, stops, flows)
