"""What labels have taught: flows that the model flags because of them, here or at a peer."""

import numpy as np

from fogward_core.arrays import Ints, Mask
from fogward_core.base.addresses import format_address
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.text import counted
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding
from fogward_core.behaviours.reasons import describe_duration, describe_peer, describe_services
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.behaviours.signs import MIN_TAUGHT_SHARE, ReviewedContact

MIN_PERIODS = 3  # in which slow calls to one destination were flagged
MIN_CALLS = 5  # to an outside host that answers; a page or a starting device makes fewer to each
MIN_FILE_SPREAD = 0.6  # of the log of the replies' sizes; a tool keeps getting the same reply


class Learned(Behaviour):
    """Finds a host whose flows are like labelled attacks.

    No model is right on every flow, and a busy host gives it many chances to be wrong. So the
    flagged flows must be most of what the host sent to their ports, or to their destination. And an
    attack fails, stays on the site or keeps at its target, so a few calls to each of many servers
    count for nothing. Nor do the files of a page, which come in all sizes.

    The policy says when flagged flows are enough to `examine` the host, and what they earn.
    """

    kind = Kind.LEARNED

    def examine(self, flows: RecentFlows) -> Finding | None:
        if not flows.taught.any():
            return None
        is_unusual = flows.taught | (flows["peer_trust"] == 0)
        flows = flows.where(is_unusual & (flows.start >= flows.start[flows.taught].min()))
        which = np.unique(flows.service, return_inverse=True)[1]
        is_mostly = np.bincount(which, flows.taught) >= MIN_TAUGHT_SHARE * np.bincount(which)
        peer = np.unique(flows.peer, return_inverse=True)[1]
        is_passing = flows.answered & (flows["to_local"] == 0)
        is_passing &= (np.bincount(peer, flows.taught) < MIN_CALLS)[peer] | _are_files(flows, peer)
        found = flows.where(flows.taught & is_mostly[which] & ~is_passing)
        if len(found) < MIN_TAUGHT_SHARE * flows.taught.sum():
            return None
        addresses, services = found.addresses(), found.services()
        name = flows.name_of(addresses[0])
        whom, target = f"{len(addresses):,} hosts", None
        if len(addresses) == 1:
            whom, target = describe_peer(addresses[0], name), name or format_address(addresses[0])
        reason = (
            f"sent {counted(len(found), 'flow')} like ones labelled as attacks in "
            f"{describe_duration(found.seconds)}, to {whom} on " + describe_services(services)
        )
        return Finding(self.kind, Level.ALERT, reason, found.peers(MAX_PEERS), target, (), found)

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        calls = contact.contact
        if calls.periods < MIN_PERIODS or calls.taught < MIN_PERIODS or not contact.is_taught:
            return None
        reason = (
            f"called {contact.where} {calls.calls:,.0f} times "
            f"in {describe_duration(calls.last - calls.first)}{contact.contrast}"
        )
        return Finding(self.kind, contact.level or Level.NOTE, reason, contact.peers, calls.name)


def _are_files(flows: RecentFlows, peer: Ints) -> Mask:
    """Which flows go to a peer whose replies differ widely in size."""
    known = flows.answered & ~flows.running & (flows["dst_bytes"] > 0)
    sizes, count = np.log(flows["dst_bytes"].clip(1)) * known, np.bincount(peer, known).clip(1)
    variance = np.bincount(peer, sizes**2) / count - (np.bincount(peer, sizes) / count) ** 2
    are_files: Mask = ((variance > MIN_FILE_SPREAD**2) & (count >= MIN_CALLS))[peer]
    return are_files
