"""The handler of `fogward peers`."""

import math
import time
from typing import TYPE_CHECKING

from fogward_agent.config.peers import Peer
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.protocols import TracksOrigins, WeighsLabels
from fogward_core.federation.gossip.membership import Member
from fogward_core.node import Node
from fogward_proto.v1 import control_pb2 as wire

if TYPE_CHECKING:
    from fogward_agent.gossip.component import GossipComponent


@query("Peers")
async def peers(agent: AgentParts, request: wire.Question) -> wire.PeersReply:
    return report_peers(agent.node, agent.gossip, agent.settings.aggregator)


def report_peers(
    node: Node, gossip: "GossipComponent | None", aggregator: Peer | None
) -> wire.PeersReply:
    """Lists the fleet's members, the nodes whose summaries this one holds, and its aggregator."""
    now, peers, failing = time.monotonic(), {}, {}
    if gossip:
        failing = gossip.seeds.failing()
        for name, member in gossip.membership.members.items():
            peers[name] = _known_peer(member, gossip.membership.state(member, now), now)
            peers[name].absent = gossip.member_saver.is_absent(member, now)
    trust = node.detector.trust if isinstance(node.detector, TracksOrigins) else {}
    weigh = node.detector.labels_in if isinstance(node.detector, WeighsLabels) else None
    for held in node.ledger.save(now) if node.ledger else ():
        if (name := held.summary.origin) != node.name and not is_corrections(name):
            peer = peers.setdefault(name, wire.KnownPeer(name=name))
            peer.summary_age = held.age
            if weigh:
                peer.benign_labels, peer.attack_labels = weigh(held.summary.tensors)
    if aggregator:
        name, address = aggregator.name, str(aggregator.endpoint)
        peers[name] = wire.KnownPeer(name=name, address=address, state="aggregator")
    for name in peers.keys() & trust.keys():
        peers[name].trust, peers[name].trust_reason, _ = trust[name]
    return wire.PeersReply(
        node=node.name,
        peers=[peers[name] for name in sorted(peers)],
        failing_seeds=[wire.FailingSeed(address=at, problem=why) for at, why in failing.items()],
    )


def _known_peer(member: Member, state: str, now: float) -> wire.KnownPeer:
    def age(moment: float | None) -> float | None:
        return now - moment if moment is not None and math.isfinite(moment) else None

    return wire.KnownPeer(
        name=member.name,
        address=member.address or None,
        state=state,
        heard_age=age(member.heard),
        called_age=age(member.called),
        exchange_age=age(member.tried),
        outcome=None if member.tried is None else "failed" if member.failures else "ok",
        problem=member.problem,
        refusal=member.refusal,
        revoked=member.revoked,
    )
