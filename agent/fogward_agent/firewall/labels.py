"""Rules that write into each new connection's conntrack label where its first packet came from.

Conntrack itself knows only the source address, which the sender chooses. So a connection from the
LAN side gets its sender's MAC, and one that comes in on an uplink with an address from inside is
marked as forged. A reverse-path check would also mark, and so hide, the devices on a bridge that
has no address, and would pass link-local sources.
"""

import sys

from fogward_agent.firewall import nft
from fogward_agent.firewall.rules import FIRST_PACKET, HOOK, TABLE
from fogward_agent.survey import links
from fogward_agent.survey.sides import LINK_LOCAL, Sides, sides_of
from fogward_core.devices.macs import mac_text
from fogward_core.errors import InputError
from fogward_core.flows import UNKNOWN

# The highest of the label's 128 bits, as other programs number theirs from 0.
FORGED_BIT, HAS_MAC_BIT, LOWEST_MAC_BIT = 127, 126, 78
_MAC_BITS = 48


def is_forged(label: bytes) -> bool:
    """Whether it came in on an uplink, from an address that belongs inside."""
    return bool(int.from_bytes(label, sys.byteorder) >> FORGED_BIT & 1)


def sender_in(label: bytes) -> int:
    """The MAC that sent the first packet, or UNKNOWN."""
    bits = int.from_bytes(label, sys.byteorder)
    return bits >> LOWEST_MAC_BIT & (2**_MAC_BITS - 1) if bits >> HAS_MAC_BIT & 1 else UNKNOWN


def present_sides() -> Sides | None:
    return sides_of(list(links.attachments()), list(links.hops()))


def chains(sides: Sides | None) -> str:
    """Adds to the table chains of their own, which drop nothing."""
    # Only the first packet: a later one must not be able to hide a device's own flow.
    on_lan = ""
    script = ""
    if sides:
        uplinks = f"{{ {', '.join(map(str, sides.uplinks))} }}"
        on_lan, rules = f"iif != {uplinks}", []
        for family, is_ipv6 in (("ip", False), ("ip6", True)):
            inside = ", ".join(n for n in (*sides.inside, *LINK_LOCAL) if (":" in n) == is_ipv6)
            forged = f"iif {uplinks} {family} saddr {{ {inside} }}"
            rules.append(f"{FIRST_PACKET} {forged} ct label set {FORGED_BIT}")
        script = _chain("forgeries", HOOK, *rules)
    # nft sets a label only to a constant, so the MAC is copied bit by bit.
    masks = ((bit, mac_text(1 << bit)) for bit in range(_MAC_BITS))
    copies = (f"ether saddr & {m} == {m} ct label set {LOWEST_MAC_BIT + bit}" for bit, m in masks)
    script += _chain("copy_mac", f"ct label set {HAS_MAC_BIT}", *copies)
    from_lan = f"{FIRST_PACKET} meta iiftype ether {on_lan} goto copy_mac"
    return script + _chain("senders", HOOK, from_lan)


def probe() -> str | None:
    """Why connections cannot be labelled, if they cannot. The kernel only tries the rules."""
    try:
        with nft.explained():
            nft.apply(chains(None), "--check")
    except InputError as error:
        return (
            "a forged source address can get another device sanctioned, as "
            f"connections cannot be labelled (the kernel needs CONFIG_NF_CONNTRACK_LABELS): {error}"
        )
    return None


def _chain(name: str, *rules: str) -> str:
    return "\n".join((f"table {TABLE} {{", f"chain {name} {{", *rules, "}", "}\n"))
