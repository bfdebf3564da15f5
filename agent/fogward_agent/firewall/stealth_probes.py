"""A rule that copies to the agent the probes of FIN, NULL and Xmas scans from the LAN side.

No TCP stack sends such flags, so conntrack calls these packets invalid and makes no entry for them.
"""

from fogward_agent.firewall import nft
from fogward_agent.firewall.labels import GatewayLinks, from_lan
from fogward_agent.firewall.rules import in_table
from fogward_agent.firewall.source_rules import HOOK, rate_set
from fogward_core.errors import InputError

PROBE_GROUP = 47471
MAX_PROBES_PER_SECOND = 200  # from each MAC

_IMPOSSIBLE = (
    "(syn | ack | rst) == 0",
    "(syn | fin) == syn | fin",
    "(syn | rst) == syn | rst",
)


def stealth_probe_chain(present: GatewayLinks) -> str:
    """Empty if the kernel cannot log packets."""
    name, declaration = rate_set("probes", "ether_addr")
    limit = f"limit rate {MAX_PROBES_PER_SECOND}/second burst {MAX_PROBES_PER_SECOND} packets"
    copy = f"update @{name} {{ ether saddr {limit} }} log group {PROBE_GROUP} queue-threshold 1"
    rules = (
        f"{lan} tcp flags & {each} {copy}" for lan in from_lan(present) for each in _IMPOSSIBLE
    )
    script = in_table(
        declaration, chain="stealth_probes", rules=[HOOK, "ct state != invalid accept", *rules]
    )
    try:
        nft.apply(script, "--check")
    except InputError:
        return ""
    return script
