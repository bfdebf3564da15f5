"""Small batches of flows, and detectors with a fixed opinion."""

from itertools import count

import numpy as np

from fogward_core.base.addresses import address_column
from fogward_core.base.flows import TCP, FlowBatch
from fogward_core.base.verdicts import Action, Verdicts

T0 = 1_700_000_000.0
UNANSWERED = {"handshake": 0, "src_packets": 1, "src_bytes": 60, "dst_packets": 0, "dst_bytes": 0}
_ids = count(1)


def flows(size=1, src="192.168.1.5", dst="192.0.2.1", at=0.0, gap=0.1, **columns):
    """Completed HTTPS requests, unless `columns` say otherwise."""
    src, dst = (address_column([each] if isinstance(each, str) else each) for each in (src, dst))
    usual = {
        "id": [next(_ids) for _ in range(size)],
        "start": T0 + at + gap * np.arange(size),
        "duration": 0.0,
        "src_port": 40000,
        "dst_port": 443,
        "protocol": TCP,
        "src_packets": 8,
        "src_bytes": 900,
        "dst_packets": 7,
        "dst_bytes": 4000,
        "handshake": 1,
    }
    return FlowBatch.of(src=src, dst=dst, **usual | columns)


def outside_addresses(size, first=0):
    return [f"100.{64 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(first, first + size)]


class Opinionated:
    """Gives every flow the same verdict, and keeps what it is taught."""

    name = "opinionated"
    drift_alarms = 0

    def __init__(self, action=Action.BLOCK, strength=1.0):
        self.action, self.strength = action, strength
        self.seen, self.lessons = [], []

    def decide(self, features):
        self.seen.append(features)
        size = len(features)
        action = np.full(size, self.action, np.uint8)
        return Verdicts(action, np.full(size, self.strength), np.zeros(size))

    def learn(self, features, verdicts, attack):
        self.lessons.append((features, attack))


class Untaught(Opinionated):
    """Its verdicts rest on a prior alone."""

    def taught(self, features):
        return np.zeros(len(features), bool)
