"""When reading conntrack, and handing its reports on, is worth what it costs."""

import math
from collections import Counter
from pathlib import Path

from cachetools import FIFOCache

from fogward_core.arrays import Array
from fogward_core.behaviours.flood import FLOOD_PACKET_RATE
from fogward_core.behaviours.scan import MIN_IN_A_ROW

COUNT_SECONDS = 1.0  # between two readings of counters, by a dump or by lookups
ROUTINE_DUMP_SECONDS = 5.0  # even an empty table takes milliseconds, for its many buckets
DUMP_SHARE, ROUTINE_DUMP_SHARE = 0.1, 0.005  # of a core, at most
CHEAP_SECONDS = 0.02  # of CPU time, which a dump may take however little traffic there is
SHORT_FLOW_PACKETS = 20  # as the interfaces count them

MIN_GATHER_SECONDS = 0.03  # after a quiet spell, so that a flow's answer comes with its start
READ_SECONDS = 0.1  # between two reads of events
OFFER_SECONDS = 0.5  # between two batches for the node
HURRIED_READ_SECONDS, HURRY_SECONDS = 0.004, 0.5
MIN_EVENTS_TO_HURRY = 2 * MIN_IN_A_ROW  # as many refused openings; fewer wait to be decoded
CALM_SECONDS = 10.0  # without failures, after which a sender is worth hurrying for again
_MAX_SENDERS = 256


class EventPace:
    """How long events and reports may gather, since each batch has a fixed cost.

    Ordinary traffic can wait. When a sender's openings start to fail, they may be a scan or a
    flood, so for a short while each event is judged at once.
    """

    def __init__(self, has_room: bool) -> None:
        self.last_read = self.last_offer = -math.inf
        self._read_seconds = READ_SECONDS if has_room else 0.0  # or the socket would overflow
        self._hurry_until = -math.inf
        self._failures = Counter[int]()  # by sender, since the last offer
        self._failed_at = FIFOCache[int, float](_MAX_SENDERS)

    def pause(self, now: float) -> float:
        """The seconds to let pass before the next read."""
        if now < self._hurry_until:
            return HURRIED_READ_SECONDS
        return max(MIN_GATHER_SECONDS, self.last_read + self._read_seconds - now)

    def is_offer_due(self, now: float) -> bool:
        return now < self._hurry_until or now >= self.last_offer + OFFER_SECONDS

    def note_offer(self, now: float) -> None:
        self.last_offer = now
        self._failures.clear()

    def note_failures(self, senders: Array, now: float) -> None:
        """Takes the sender of each opening that has had no answer."""
        self._failures.update(senders.tolist())
        for sender, count in self._failures.most_common(MIN_IN_A_ROW):
            if count >= MIN_IN_A_ROW:
                self.last_offer = -math.inf
                if now > self._failed_at.get(sender, -math.inf) + CALM_SECONDS:
                    self._hurry_until = now + HURRY_SECONDS
                self._failed_at[sender] = now


def could_be_a_flood(packets: int, new_flows: int, seconds: float) -> bool:
    """Whether the packets that new flows do not explain are enough for a flood in an old one."""
    return packets - SHORT_FLOW_PACKETS * new_flows > FLOOD_PACKET_RATE * seconds


def is_dump_due(cost: float, waited: float, packets: int, is_urgent: bool) -> bool:
    """Whether to dump the table now.

    `cost` is the last dump's CPU time, and `waited` and `packets` have passed since then.
    A dump can only tell of packets, so a large table is read at a pace that follows the traffic:
    with its whole share of a core at a flood's rate, and not at all while the gateway is idle.
    """
    if is_urgent:
        pause = max(COUNT_SECONDS, cost / DUMP_SHARE)
    else:
        pause = max(ROUTINE_DUMP_SECONDS, cost / ROUTINE_DUMP_SHARE)
    return waited >= pause and cost <= CHEAP_SECONDS + DUMP_SHARE * packets / FLOOD_PACKET_RATE


def packets_passed() -> int:
    """Received on every interface but loopback. See proc_net(5)."""
    rows = (line.split(":") for line in Path("/proc/self/net/dev").read_text().splitlines()[2:])
    counters = (numbers.split() for name, numbers in rows if name.strip() != "lo")
    return sum(int(each[1]) for each in counters)
