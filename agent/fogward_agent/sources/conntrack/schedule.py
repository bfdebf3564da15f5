"""When the next dump of the connection table is worth what it costs."""

from pathlib import Path

from fogward_core.behaviours.flood import FLOOD_PACKET_RATE

DUMP_SECONDS = 1.0
IDLE_DUMP_SECONDS = 5.0  # even an empty table takes milliseconds, for its many buckets
DUMP_SHARE = 0.1  # of a core, at most
CHEAP_SECONDS = 0.02  # of CPU time, which a dump may take however little traffic there is


def is_dump_due(cost: float, waited: float, packets: int, is_urgent: bool) -> bool:
    """Whether to dump the table now.

    `cost` is the last dump's CPU time, and `waited` and `packets` have passed since then.
    A dump can only tell of packets, so a large table is read at a pace that follows the traffic:
    with its whole share of a core at a flood's rate, and not at all while the gateway is idle.
    """
    is_time = waited >= max(DUMP_SECONDS if is_urgent else IDLE_DUMP_SECONDS, cost / DUMP_SHARE)
    return is_time and cost <= CHEAP_SECONDS + DUMP_SHARE * packets / FLOOD_PACKET_RATE


def packets_passed() -> int:
    """Received on every interface but loopback. See proc_net(5)."""
    rows = (line.split(":") for line in Path("/proc/self/net/dev").read_text().splitlines()[2:])
    counters = (numbers.split() for name, numbers in rows if name.strip() != "lo")
    return sum(int(each[1]) for each in counters)
