"""Leniency lowers the evidence of flagged flows that have an innocent explanation."""

import numpy as np

from fogward_core.arrays import Floats, Mask, ramp
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.departures import looks_like_polling
from fogward_core.behaviours.evidence import FLOOD_PACKET_RATE
from fogward_core.devices.site import Site
from fogward_core.features.pipeline import FeatureBatch

MAX_LIFELINE_FLOWS_PER_20S, MAX_RETRIES_PER_20S = 200, 45
MIN_POLL_REGULARITY, MIN_POLL_SECONDS = 0.7, 0.5
COMPLETED_FACTOR = 0.75  # busy clean hosts complete their connections, and probes do not
COMPUTER_PEERS = 18  # in its habit
COMPUTER_OUTSIDE_PEERS = 5, 9  # now; by degrees, as a small page brings in few
DOWNLOAD_BYTES = 20_000, 40_000  # received in its average flow; by degrees, past any handshake
PAGE_SECONDS = 3.0  # a computer's calls to one server count as one in this time, at most
MAX_FAILURE_SHARE, MAX_OPEN_CONNECTIONS, MAX_NEIGHBOURS = 0.3, 10, 4


def within_habit(batch: FeatureBatch, verdicts: Verdicts) -> Mask:
    """Which flows come from a device that does no more than usual.

    A verdict of block on calls to a usual peer is not excused, as only a label can bring one.
    """
    taught = (verdicts.action == Action.BLOCK.value) & (batch["peer_trust"] > 0)
    within: Mask = batch.as_usual & ~taught
    # What a new device does at regular intervals will become its habit.
    new = batch.local & (batch["acquaintance"] == 0) & (verdicts.action > 0)
    if new.any():
        periodic = batch["regularity"] >= MIN_POLL_REGULARITY
        periodic &= batch["beat"] >= MIN_POLL_SECONDS
        within |= new & periodic & looks_like_polling(batch)
    return within


def leniency(batch: FeatureBatch, excusable: Mask, flagged: Mask, site: Site) -> Floats:
    """A factor from 0 to 1 for each report's evidence.

    It is low for a computer that browses the web, and 0 for flows that are `excusable`, that retry
    a usual server, or that go to a lifeline.
    """
    outside_peers = batch["host_peers"] - batch["host_neighbours"]
    computer = ramp(outside_peers, *COMPUTER_OUTSIDE_PEERS)
    computer[batch["usual_peers"] >= COMPUTER_PEERS] = 1
    # A device also browses while it fetches something large from outside in many pieces.
    fetching = ramp(batch["host_received_per_flow"], *DOWNLOAD_BYTES)
    computer = np.maximum(computer, fetching * (batch["to_local"] == 0))
    browsing = (batch["to_local"] == 0) | (batch["host_neighbours"] <= MAX_NEIGHBOURS)
    browsing &= batch.local & (batch["error_rate"] <= MAX_FAILURE_SHARE)
    browsing &= batch["repeats_open"] <= MAX_OPEN_CONNECTIONS
    browsing &= batch["src_packet_rate"] < FLOOD_PACKET_RATE
    gap = np.where(batch["beat"] > 0, batch["beat"], PAGE_SECONDS / 6)
    factor: Floats = 1 - browsing * computer * PAGE_SECONDS / (gap + PAGE_SECONDS)
    failing = ramp(batch["error_rate"], MAX_FAILURE_SHARE, 0.5)
    factor *= COMPLETED_FACTOR + (1 - COMPLETED_FACTOR) * failing
    factor[excusable | _retrying_usual_servers(batch) | _on_a_lifeline(batch, flagged, site)] = 0
    return factor


def _retrying_usual_servers(batch: FeatureBatch) -> Mask:
    """Flows of a device that keeps trying its usual servers, as all do while the uplink is down."""
    usual = (batch["peer_trust"] > 0) & (batch["new_port"] == 0)
    failing = (batch["error_rate"] > MAX_FAILURE_SHARE) & (batch["src_packet_rate"] < 100)
    retrying: Mask = usual & failing & (batch["repeats_now"] <= MAX_RETRIES_PER_20S)
    return retrying


def _on_a_lifeline(batch: FeatureBatch, flagged: Mask, site: Site) -> Mask:
    """Flows that no sanction would stop, such as a sensor's retries while the broker is down."""
    flows = batch.flows
    calm = flagged & batch.local & (batch["repeats_now"] <= MAX_LIFELINE_FLOWS_PER_20S)
    calm &= (batch["src_packet_rate"] < FLOOD_PACKET_RATE) & bool(site.lifelines)
    services = zip(flows.dst[calm].tolist(), flows.dst_port[calm].tolist(), strict=True)
    calm[calm] = [service in site.lifelines for service in services]
    return calm
