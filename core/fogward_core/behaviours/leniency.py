"""What a flagged flow counts for, given the device that it comes from."""

import numpy as np

from fogward_core.arrays import Floats, Mask, ramp
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.departures import is_calm
from fogward_core.behaviours.evidence import FLOOD_PACKET_RATE
from fogward_core.devices.site import Site
from fogward_core.features.pipeline import Described

BUSIEST_LIFELINE, FASTEST_RETRIES = 200, 45  # flows in 20 s
CLOCKWORK, FASTEST_POLL = 0.7, 0.5
COMPLETED = 0.75  # busy clean hosts complete their connections, and probes do not
COMPUTER_PEERS = 18  # in its habit
COMPUTER_OUTSIDE_PEERS = 5, 9  # now; by degrees, as a small page brings in few
DOWNLOAD_BYTES = 20_000, 40_000  # received in its average flow; by degrees, past any handshake
PAGE_SECONDS = 3.0  # a computer's calls to one server count as one in this time, at most
MOST_FAILING, MOST_KEPT_OPEN, MOST_NEIGHBOURS = 0.3, 10, 4


def within_habit(described: Described, verdicts: Verdicts) -> Mask:
    """Flows of a device that does no more than usual.

    A block of calls to a usual peer stands: somebody has taught the model what that habit is.
    """
    taught = (verdicts.action == Action.BLOCK.value) & (described["peer_trust"] > 0)
    within: Mask = described.as_usual & ~taught
    # What a new device does like clockwork is its habit to be.
    new = described.local & (described["acquaintance"] == 0) & (verdicts.action > 0)
    if new.any():
        clockwork = (described["regularity"] >= CLOCKWORK) & (described["beat"] >= FASTEST_POLL)
        within |= new & clockwork & is_calm(described)
    return within


def leniency(described: Described, excusable: Mask, flagged: Mask, site: Site) -> Floats:
    """A factor from 0 to 1 for each report's evidence."""
    outside_peers = described["host_peers"] - described["host_neighbours"]
    computer = ramp(outside_peers, *COMPUTER_OUTSIDE_PEERS)
    computer[described["usual_peers"] >= COMPUTER_PEERS] = 1
    # A device also browses while it fetches something large from outside in many pieces.
    fetching = ramp(described["host_received_per_flow"], *DOWNLOAD_BYTES)
    computer = np.maximum(computer, fetching * (described["to_local"] == 0))
    browsing = (described["to_local"] == 0) | (described["host_neighbours"] <= MOST_NEIGHBOURS)
    browsing &= described.local & (described["error_rate"] <= MOST_FAILING)
    browsing &= described["repeats_open"] <= MOST_KEPT_OPEN
    browsing &= described["src_packet_rate"] < FLOOD_PACKET_RATE
    gap = np.where(described["beat"] > 0, described["beat"], PAGE_SECONDS / 6)
    factor: Floats = 1 - browsing * computer * PAGE_SECONDS / (gap + PAGE_SECONDS)
    factor *= COMPLETED + (1 - COMPLETED) * ramp(described["error_rate"], MOST_FAILING, 0.5)
    factor[excusable | _cut_off(described) | _on_a_lifeline(described, flagged, site)] = 0
    return factor


def _cut_off(described: Described) -> Mask:
    """A device that keeps trying its usual servers, as all do while the uplink is down."""
    usual = (described["peer_trust"] > 0) & (described["new_port"] == 0)
    failing = (described["error_rate"] > MOST_FAILING) & (described["src_packet_rate"] < 100)
    retrying: Mask = usual & failing & (described["repeats_now"] <= FASTEST_RETRIES)
    return retrying


def _on_a_lifeline(described: Described, flagged: Mask, site: Site) -> Mask:
    """What no sanction would stop, such as every sensor's retries while the broker is down."""
    flows = described.flows
    calm = flagged & described.local & (described["repeats_now"] <= BUSIEST_LIFELINE)
    calm &= (described["src_packet_rate"] < FLOOD_PACKET_RATE) & bool(site.lifelines)
    services = zip(flows.dst[calm].tolist(), flows.dst_port[calm].tolist(), strict=True)
    calm[calm] = [service in site.lifelines for service in services]
    return calm
