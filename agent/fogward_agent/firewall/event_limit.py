"""Rules that keep one sender's flood of new connections from drowning out the others' events.

The agent reads conntrack's events from one queue, in which the kernel drops whatever finds it
full. So the kernel is told to announce only so many new connections a second for each source
address, each MAC and each interface. The rest are counted, and no packet is dropped.
"""

from fogward_agent.firewall.rules import FIRST_PACKET, TABLE

COUNTER = "unannounced"
SET_PREFIX = "event_rate_"

# The key, its type, and new connections a second. Any of these rates is a flood many times over.
_LIMITS = {
    "ip": ("ip saddr", "ipv4_addr", 1000),
    "ip6": ("ip6 saddr", "ipv6_addr", 1000),
    "mac": ("ether saddr", "ether_addr", 2000),
    "link": ("iif", "iface_index", 4000),
}
_BURST_SECONDS = 2
# After the sanctions, so that what they drop uses up no rate.
_HOOK = "type filter hook prerouting priority -89; policy accept;"


def chain() -> str:
    # A set that is full limits no further key, and the next rule takes over.
    sets = (
        f"set {SET_PREFIX}{name} {{ type {kind}; size 1024; flags dynamic, timeout; timeout 2s; }}"
        for name, (_, kind, _) in _LIMITS.items()
    )
    rules = (
        f"{FIRST_PACKET} update @{SET_PREFIX}{name} "
        f"{{ {key} limit rate over {rate}/second burst {_BURST_SECONDS * rate} packets }} "
        f"ct event set 0 counter name {COUNTER} accept"
        for name, (key, _, rate) in _LIMITS.items()
    )
    lines = f"counter {COUNTER} {{ }}", *sets, "chain event_limit {", _HOOK, "iif lo accept", *rules
    return "\n".join((f"table {TABLE} {{", *lines, "}", "}\n"))
