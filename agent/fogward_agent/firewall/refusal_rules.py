"""The chain that drops a refused packet, and copies the first of each connection to the agent.

A dropped packet makes no conntrack event, so without the copy the node would not know of the call.
A rule in the prerouting hook refuses a packet with `counter name ... goto refuse`.
"""

from fogward_agent.firewall import nft
from fogward_agent.firewall.rules import FIRST_PACKET, TABLE, in_table
from fogward_agent.firewall.source_rules import rate_set
from fogward_core.errors import InputError

CHAIN = "refuse"
REFUSAL_GROUP = 47473
MAX_COPIES_PER_SECOND = 100  # from each sender
_ALL_SHARES = 10  # in multiples of one sender's rate

# After the sanctions, and after the copies of names and of stealth probes.
HOOK = "type filter hook prerouting priority -88; policy accept;"

_SENDERS = {
    "mac": ("ether saddr", "ether_addr"),
    "ip": ("ip saddr", "ipv4_addr"),
    "ip6": ("ip6 saddr", "ipv6_addr"),
}


def refusal_chain(table: str = TABLE) -> str:
    """Returns the chain. It only drops if the kernel cannot log packets."""

    def over(rate: int) -> str:
        return f"limit rate over {rate}/second burst {2 * rate} packets"

    sets, rules = [], ["ct state invalid,untracked drop", "ct status confirmed drop"]
    for kind, (key, key_type) in _SENDERS.items():
        name, declaration = rate_set(f"refusals_{kind}", key_type)
        sets.append(declaration)
        rules.append(f"update @{name} {{ {key} {over(MAX_COPIES_PER_SECOND)} }} drop")
    rules += (
        f"{over(_ALL_SHARES * MAX_COPIES_PER_SECOND)} drop",
        f"{FIRST_PACKET} log group {REFUSAL_GROUP} queue-threshold 1",
        "drop",
    )
    script = in_table(*sets, chain=CHAIN, rules=rules, table=table)
    try:
        nft.apply(script, "--check")
    except InputError:
        return in_table(chain=CHAIN, rules=["drop"], table=table)
    return script
