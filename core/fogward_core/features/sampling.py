"""Estimates what was sent from what a sampling exporter saw."""

from dataclasses import replace

import numpy as np

from fogward_core.arrays import Array, constant
from fogward_core.base.flows import COUNTERS, LIMITS, SYN, TCP, UNKNOWN, FlowBatch

_UNSAMPLED = constant(1, np.int32)


def unsampled(flows: FlowBatch) -> FlowBatch:
    """Scales up the counters, so that each sample after a flow's first stands for `sampling`.

    The first stands only for itself, or every DNS query would look like a burst. A reply that was
    not sampled is not a missing reply, so only a lone SYN or a refusal still counts as a failure.
    """
    sampled = flows.sampling > _UNSAMPLED
    if not np.count_nonzero(sampled):
        return flows
    changed: dict[str, Array] = {}
    for packets, size in (COUNTERS[:2], COUNTERS[2:]):
        seen = getattr(flows, packets)
        sent = 1 + (seen - 1.0) * flows.sampling
        factor = np.where(sampled & (seen > 1), sent / seen.clip(1), 1)
        for name in (packets, size):
            counter = getattr(flows, name)
            scaled = np.minimum(np.rint(counter * factor), LIMITS[name][1]).astype(np.int64)
            changed[name] = np.where(counter == UNKNOWN, UNKNOWN, scaled)
    lone_syn = (flows.protocol == TCP) & (flows.tcp_flags == SYN)
    unheard = sampled & ~lone_syn & (flows.dst_packets <= 0)
    for name in ("dst_packets", "dst_bytes"):
        changed[name] = np.where(unheard, UNKNOWN, changed[name])
    doubtful = sampled & ~lone_syn & (flows.handshake == 0)
    changed["handshake"] = np.where(doubtful, UNKNOWN, flows.handshake).astype(np.int8)
    return replace(flows, **changed)
