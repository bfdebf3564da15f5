"""The fixed scaling from context to features.

Summaries from different nodes add up only in a common basis, so nothing here is fitted. A released
column keeps its place, scale and meaning, so that earlier models still run. New ones go at the end,
with a higher FEATURE_VERSION.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fogward_core.arrays import Array, Floats, constant

FEATURE_VERSION = 2
CEILING = 1.5


class FeatureScale(NamedTuple):
    """The scale log(1 + value / small), in which `large` is 1. Below `small` it is near linear."""

    small: float
    large: float


_SHARE = FeatureScale(1, 1)
_COUNT = FeatureScale(2, 200)
_BYTES = FeatureScale(100, 1e6)
_EXCESS = FeatureScale(1, 30)
# These reach the ceiling early, so that an old or large site looks like those of the prior.
_PERIODS = FeatureScale(1, 2)
_DEVICES = FeatureScale(1, 3)

SCALES = {
    # The eight of the HATS-RL paper.
    "bytes": _BYTES,
    "packets": FeatureScale(2, 2000),
    "interarrival": FeatureScale(0.05, 20),
    "syn_ratio": _SHARE,
    "port_entropy": FeatureScale(6, 6),
    "duration": FeatureScale(0.5, 300),
    "error_rate": _SHARE,
    "connection_rate": _COUNT,
    # The flow.
    "src_bytes": _BYTES,
    "dst_bytes": _BYTES,
    "src_packet_size": FeatureScale(100, 1500),
    "dst_packet_size": FeatureScale(100, 1500),
    "src_packet_rate": FeatureScale(5, 2000),
    "tcp": _SHARE,
    "icmp": _SHARE,
    "unanswered": _SHARE,
    "uncounted": _SHARE,
    "from_service_port": _SHARE,
    "from_local": _SHARE,
    "to_local": _SHARE,
    "to_group": _SHARE,
    # Its source.
    "host_failed_now": _COUNT,
    "host_peers_now": _COUNT,
    "host_flows_a_while": _COUNT,
    "host_flows": _COUNT,
    "host_tcp_share": _SHARE,
    "host_received_per_flow": _BYTES,
    "host_failed": _COUNT,
    "host_peers": _COUNT,
    "host_ports": _COUNT,
    "host_neighbours": FeatureScale(2, 50),
    "host_flows_to_neighbours": _COUNT,
    "host_sent": FeatureScale(1e4, 1e8),
    "host_open": FeatureScale(0.2, 20),
    "peer_flows": _COUNT,
    "port_flows": _COUNT,
    # Flows from that source to the same service of the same peer.
    "repeats": _COUNT,
    "repeats_now": _COUNT,
    "repeats_failed": _COUNT,
    "repeats_sent": FeatureScale(1e4, 1e8),
    "repeats_open": FeatureScale(0.2, 20),
    "beat": FeatureScale(1, 1000),  # the usual seconds between these calls
    "regularity": _SHARE,
    # Against the source's habit. All are 0 for a host that has none.
    "acquaintance": _PERIODS,  # periods of five minutes in its habit
    "usual_flows": _COUNT,
    "excess_flows": _EXCESS,
    "excess_sent": FeatureScale(1, 1000),
    "excess_to_peer": _EXCESS,
    "excess_to_port": _EXCESS,
    "new_peer": _SHARE,
    "new_port": _SHARE,
    # The social context of the DDQL paper: trust, frequency, friends of friends, and role.
    "peer_trust": _PERIODS,  # periods in which it has called this peer
    "usual_to_peer": _COUNT,
    "peer_friends": _DEVICES,  # other devices that usually call this peer
    "usual_peers": _COUNT,
    "host_callers": _DEVICES,
    # Version 2 begins here, with what the behaviours measure. 0 always means "nothing known".
    "named": _SHARE,
    "bare": _SHARE,
    "odd_port": _SHARE,
    "login_port": _SHARE,
    "mail_port": _SHARE,
    "forged_source": _SHARE,
    "new_destination": _SHARE,
    "contact_periods": FeatureScale(1, 24),
    "contact_failed": _SHARE,
    "contact_steadiness": _SHARE,
    "host_failed_names": _COUNT,
    "host_long_names": _COUNT,
}
DIMENSION = len(SCALES)
DIMENSION_BY_VERSION = {1: 56, FEATURE_VERSION: DIMENSION}

_SMALL, _LARGE = np.array(list(SCALES.values())).T
_STEP, _GAIN = np.array([1 / _SMALL, 1 / np.log1p(_LARGE / _SMALL)], np.float32)
_ZERO, _ONE, _CEILING = (constant(each, np.float32) for each in (0, 1, CEILING))


def scale(context: Array, dtype: DTypeLike = np.float64) -> Floats:
    """Turns context into features from 0 to CEILING.

    It works in float32, and not by log1p: numpy takes that logarithm of many numbers at a time.
    """
    features: Array = np.multiply(context, _STEP, dtype=np.float32)
    features += _ONE
    np.log(features, out=features)
    features *= _GAIN
    return features.clip(_ZERO, _CEILING, out=features).astype(dtype, copy=False)
