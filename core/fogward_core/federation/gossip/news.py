"""Whom a node tells at once of news that cannot wait for the next round."""

from fogward_core.federation.gossip.membership import GossipTarget, Liveness, Membership

MAX_TOLD_DIRECTLY = 8  # in a fleet this small, a node tells every peer
MAX_TRIES = 3  # for each call, where peers are down or too old to pass news on


def news_calls(membership: Membership, now: float) -> list[list[GossipTarget]]:
    """The calls to make side by side, each as the peers to try until one takes the news.

    The nodes form a ring by name, and each tells those 1, 2, 4, 8... places after it. So with 64
    nodes, each makes 6 calls and can be told by 6 others, and news needs at most 6 hops.
    """
    ring = [
        GossipTarget(each.name, each.address)
        for each in sorted(
            membership.members.values(), key=lambda each: (each.name < membership.name, each.name)
        )
        if each.address and not each.revoked and membership.state(each, now) is not Liveness.DEAD
    ]
    if len(ring) <= MAX_TOLD_DIRECTLY:
        return [[each] for each in ring]
    steps = (2**power for power in range(len(ring).bit_length()))
    return [ring[step - 1 : 2 * step - 1][:MAX_TRIES] for step in steps]
