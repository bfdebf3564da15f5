"""Rules that recognise ordinary polling, and changes of habit too quiet for the model to flag."""

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.features.pipeline import FeatureBatch

MIN_HABIT_PERIODS = 4
MAX_SINGLE_PURPOSE_PEERS = 15  # a phone has new peers all day
MIN_BEACON_REGULARITY = 0.8
MIN_UPLOAD_EXCESS, MIN_UPLOAD_BYTES = 20, 2e7
LOGIN_PORTS = np.array([21, 22, 23, 445, 3389, 5900], np.uint16)  # nothing is polled by these

_POLLING_LIMITS = {"repeats_now": 25, "repeats_open": 3, "repeats_sent": 3e6, "host_ports": 20}
_FAILURES, _FAILED_SHARE = 10, 0.25


def departs_from_habit(batch: FeatureBatch) -> Mask:
    """Which flows show a settled device beaconing, or uploading in bulk, to a new server.

    The server must be new to every device here. Such flows raise an alert and no sanction.
    """
    unknown = (batch["new_peer"] == 1) & (batch["peer_friends"] == 0)
    unknown &= (batch["to_local"] == 0) & (batch["to_group"] == 0)
    settled = batch["acquaintance"] >= MIN_HABIT_PERIODS
    settled &= batch["usual_peers"] <= MAX_SINGLE_PURPOSE_PEERS
    beacon = (batch["regularity"] >= MIN_BEACON_REGULARITY) & (batch["repeats_failed"] < 2)
    upload = batch["repeats_sent"] >= MIN_UPLOAD_BYTES
    upload &= batch["excess_sent"] >= MIN_UPLOAD_EXCESS
    departed: Mask = unknown & settled & ~batch.as_usual & (beacon | upload)
    return departed


def looks_like_polling(batch: FeatureBatch) -> Mask:
    """Which flows could be any firmware's polling: answered, slow, small and no part of a scan."""
    calm: Mask = (batch.flows.dst_port != LOGIN_PORTS[:, None]).all(axis=0)
    calm &= batch["host_failed"] <= _FAILURES + _FAILED_SHARE * batch["host_flows"]
    calm &= batch["repeats_failed"] <= 2 + _FAILED_SHARE * batch["repeats"]
    for name, most in _POLLING_LIMITS.items():
        calm &= batch[name] <= most
    return calm
