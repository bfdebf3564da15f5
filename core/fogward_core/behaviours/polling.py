"""Tells calls that any firmware could make from those of a scan, a flood or an upload."""

from fogward_core.arrays import Mask
from fogward_core.base.ports import SHELL_LOGIN
from fogward_core.features.pipeline import FeatureBatch

_LIMITS = {"repeats_now": 25, "repeats_open": 3, "repeats_sent": 3e6, "host_ports": 20}
_FAILURES, _FAILED_SHARE = 10, 0.25


def looks_like_polling(batch: FeatureBatch) -> Mask:
    """Which flows could be any firmware's polling: answered, slow, small and no part of a scan.

    A new server that was never looked up is more like a botnet's, however many devices call it.
    """
    peaks = batch.peaks  # a limit that the whole batch keeps needs no test of its rows
    calm: Mask = ~SHELL_LOGIN.take(batch.flows.dst_port)
    if peaks["bare"] and peaks["new_destination"]:
        calm &= batch["bare"] * batch["new_destination"] == 0
    if peaks["host_failed"] > _FAILURES:
        calm &= batch["host_failed"] <= _FAILURES + _FAILED_SHARE * batch["host_flows"]
    if peaks["repeats_failed"] > 2:
        calm &= batch["repeats_failed"] <= 2 + _FAILED_SHARE * batch["repeats"]
    for name, most in _LIMITS.items():
        if peaks[name] > most:
            calm &= batch[name] <= most
    return calm
