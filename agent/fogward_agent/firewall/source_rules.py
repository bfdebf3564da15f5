"""Rules that serve the conntrack source. They drop no packet."""

from fogward_agent.firewall import nft
from fogward_agent.firewall.conntrack_labels import GatewayLinks, from_lan
from fogward_agent.firewall.rules import FIRST_PACKET, in_table
from fogward_core.errors import InputError

UNANNOUNCED_COUNTER = "unannounced"
RATE_SET_PREFIX = "rate_of_"

# The key, its type, and new connections a second. Any of these rates is a flood many times over.
_LIMITS = {
    "ip": ("ip saddr", "ipv4_addr", 1000),
    "ip6": ("ip6 saddr", "ipv6_addr", 1000),
    "mac": ("ether saddr", "ether_addr", 2000),
    "link": ("iif", "iface_index", 4000),
}
_BURST_SECONDS = 2
# After the sanctions, so that what they drop uses up no rate.
HOOK = "type filter hook prerouting priority -89; policy accept;"

PROBE_GROUP = 47471
MAX_PROBES_PER_SECOND = 200  # from each MAC

_IMPOSSIBLE = ("(syn | ack | rst) == 0", "(syn | fin) == syn | fin", "(syn | rst) == syn | rst")


def event_limit_chain() -> str:
    """Returns the chain that keeps one sender's flood from drowning out the others' events.

    The agent reads conntrack's events from one queue, in which the kernel drops whatever finds it
    full. So the kernel is told to announce only so many new connections a second for each source
    address, each MAC and each interface. The rest are counted.
    """
    declarations, rules = [f"counter {UNANNOUNCED_COUNTER} {{ }}"], [HOOK, "iif lo accept"]
    for subject, (key, kind, rate) in _LIMITS.items():
        name, declaration = rate_set(subject, kind)
        limit = f"limit rate over {rate}/second burst {_BURST_SECONDS * rate} packets"
        silence = f"ct event set 0 counter name {UNANNOUNCED_COUNTER} accept"
        declarations.append(declaration)
        rules.append(f"{FIRST_PACKET} update @{name} {{ {key} {limit} }} {silence}")
    return in_table(*declarations, chain="event_limit", rules=rules)


def rate_set(subject: str, kind: str, seconds: int = _BURST_SECONDS) -> tuple[str, str]:
    """Returns the name and declaration of a set that packets fill. If full, its rule is skipped."""
    name = RATE_SET_PREFIX + subject
    lifetime = f"flags dynamic, timeout; timeout {seconds}s"
    return name, f"set {name} {{ type {kind}; size 1024; {lifetime}; }}"


def stealth_probe_chain(present: GatewayLinks) -> str:
    """Returns the chain that copies the LAN side's FIN, NULL and Xmas probes to the agent.

    No TCP stack sends such flags, so conntrack calls these packets invalid and makes no entry for
    them. The script is empty if the kernel cannot log packets.
    """
    name, declaration = rate_set("probes", "ether_addr")
    limit = f"limit rate {MAX_PROBES_PER_SECOND}/second burst {MAX_PROBES_PER_SECOND} packets"
    copy = f"update @{name} {{ ether saddr {limit} }} log group {PROBE_GROUP} queue-threshold 1"
    rules = (
        f"{lan} tcp flags & {each} {copy}" for lan in from_lan(present) for each in _IMPOSSIBLE
    )
    chain = [HOOK, "ct state != invalid accept", *rules]
    script = in_table(declaration, chain="stealth_probes", rules=chain)
    try:
        nft.apply(script, "--check")
    except InputError:
        return ""
    return script
