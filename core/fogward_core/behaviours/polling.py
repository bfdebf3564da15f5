"""Calls that could be any firmware's polling: answered, slow and small, and no part of a scan."""

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.features.pipeline import Described

LOGIN_PORTS = np.array([21, 22, 23, 445, 3389, 5900], np.uint16)  # nothing is polled by these

_MOST = {"repeats_now": 25, "repeats_open": 3, "repeats_sent": 3e6, "host_ports": 20}
_FAILURES, _FAILED_SHARE = 10, 0.25


def is_calm(described: Described) -> Mask:
    calm: Mask = (described.flows.dst_port != LOGIN_PORTS[:, None]).all(axis=0)
    calm &= described["host_failed"] <= _FAILURES + _FAILED_SHARE * described["host_flows"]
    calm &= described["repeats_failed"] <= 2 + _FAILED_SHARE * described["repeats"]
    for name, most in _MOST.items():
        calm &= described[name] <= most
    return calm
