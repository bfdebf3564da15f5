"""Changes of habit that are too quiet for the model to flag, and still worth an alert."""

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.features.pipeline import Described

LEAST_ACQUAINTANCE = 4
SINGLE_PURPOSE_PEERS = 15  # a phone has new peers all day
REGULAR = 0.8
TIMES_THE_USUAL, LEAST_UPLOAD = 20, 2e7
LOGIN_PORTS = np.array([21, 22, 23, 445, 3389, 5900], np.uint16)  # nothing is polled by these

_MOST = {"repeats_now": 25, "repeats_open": 3, "repeats_sent": 3e6, "host_ports": 20}
_FAILURES, _FAILED_SHARE = 10, 0.25


def departures(described: Described) -> Mask:
    """A settled device beacons, or uploads in bulk, to a server that no device here has used."""
    unknown = (described["new_peer"] == 1) & (described["peer_friends"] == 0)
    unknown &= (described["to_local"] == 0) & (described["to_group"] == 0)
    settled = described["acquaintance"] >= LEAST_ACQUAINTANCE
    settled &= described["usual_peers"] <= SINGLE_PURPOSE_PEERS
    beacon = (described["regularity"] >= REGULAR) & (described["repeats_failed"] < 2)
    upload = described["repeats_sent"] >= LEAST_UPLOAD
    upload &= described["excess_sent"] >= TIMES_THE_USUAL
    departed: Mask = unknown & settled & ~described.as_usual & (beacon | upload)
    return departed


def is_calm(described: Described) -> Mask:
    calm: Mask = (described.flows.dst_port != LOGIN_PORTS[:, None]).all(axis=0)
    calm &= described["host_failed"] <= _FAILURES + _FAILED_SHARE * described["host_flows"]
    calm &= described["repeats_failed"] <= 2 + _FAILED_SHARE * described["repeats"]
    for name, most in _MOST.items():
        calm &= described[name] <= most
    return calm
