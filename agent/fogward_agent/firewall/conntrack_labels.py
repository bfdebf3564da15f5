"""Rules that write into each new connection's conntrack label where its first packet came from.

Conntrack itself knows only the source address, which the sender chooses. So a connection from the
LAN side gets its sender's MAC, and one that comes in on an uplink with an address from inside is
marked as forged. A reverse-path check would also mark, and so hide, the devices on a bridge that
has no address, and would pass link-local sources.
"""

from collections.abc import Collection, Iterable
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np

from fogward_agent.firewall import nft
from fogward_agent.firewall.rules import FIRST_PACKET, HOOK, in_table
from fogward_agent.netlink import conntrack, links
from fogward_agent.site.sides import LINK_LOCAL, LinkSides, sides_of
from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.macs import format_mac
from fogward_core.errors import InputError

# The highest of the label's 128 bits, as other programs number theirs from 0.
FORGED_BIT, HAS_MAC_BIT, LOWEST_MAC_BIT = 127, 126, 78
ALLOWED_BIT = 77  # a lock has let this connection pass
_MAC_BITS = 48


def are_forged(labels: Array) -> Mask:
    """Which connections came in on an uplink, from an address that belongs inside."""
    forged: Mask = _bits(labels, FORGED_BIT, 1) == 1
    return forged


def senders_in(labels: Array) -> Ints:
    """Returns the MAC that sent each connection's first packet, or UNKNOWN."""
    macs = _bits(labels, LOWEST_MAC_BIT, _MAC_BITS)
    return np.where(_bits(labels, HAS_MAC_BIT, 1), macs, UNKNOWN)


def _bits(labels: Array, lowest: int, count: int) -> Ints:
    """A run of bits from each label, which is a row of two 64-bit words."""
    word, shift = divmod(lowest, 64)
    bits: Ints = labels[:, word].astype(np.int64) >> shift & (2**count - 1)
    return bits


def forget_allowed(senders: Collection[str]) -> None:
    """Makes the locks judge again the open connections of these MACs and addresses."""

    def applies(source: bytes, label: bytes) -> bool:
        mac = senders_in(np.frombuffer(label, np.uint64)[None]).item()
        return mac == UNKNOWN or format_mac(mac) in senders or str(ip_address(source)) in senders

    conntrack.clear_label(ALLOWED_BIT, applies)


class GatewayLinks(NamedTuple):
    """What the rules need to know of the gateway's interfaces."""

    sides: LinkSides | None = None
    # The LAN side's links, by the family in which the gateway has an address there. Elsewhere it
    # sees no ARP, and could not tell a router's MAC from a device's.
    ipv4: tuple[int, ...] = ()
    ipv6: tuple[int, ...] = ()


def present_links() -> GatewayLinks:
    attached = list(links.interface_addresses())
    sides = sides_of(attached, list(links.hops()))
    lan = [each for each in attached if not (sides and each.link in sides.uplinks)]
    ipv4 = {each.link for each in lan if each.address.version == 4}
    ipv6 = ipv4 | {each.link for each in lan if not each.address.is_link_local}
    return GatewayLinks(sides, tuple(sorted(ipv4)), tuple(sorted(ipv6)))


def chains(present: GatewayLinks) -> str:
    """Returns the chains that set the labels. They drop nothing.

    They look only at the first packet: a later one must not be able to hide a device's own flow.
    """
    script = ""
    if sides := present.sides:
        rules = []
        for family, is_ipv6 in (("ip", False), ("ip6", True)):
            inside = [each for each in (*sides.inside, *LINK_LOCAL) if (":" in each) == is_ipv6]
            forged = f"iif {_set(sides.uplinks)} {family} saddr {_set(inside)}"
            rules.append(f"{FIRST_PACKET} {forged} ct label set {FORGED_BIT}")
        script = in_table(chain="forgeries", rules=[HOOK, *rules])
    # nft sets a label only to a constant, so the MAC is copied bit by bit.
    masks = ((bit, format_mac(1 << bit)) for bit in range(_MAC_BITS))
    copies = (f"ether saddr & {m} == {m} ct label set {LOWEST_MAC_BIT + bit}" for bit, m in masks)
    script += in_table(chain="copy_mac", rules=[f"ct label set {HAS_MAC_BIT}", *copies])
    firsts = (f"{FIRST_PACKET} {lan} goto copy_mac" for lan in from_lan(present))
    return script + in_table(chain="senders", rules=[HOOK, *firsts])


def from_lan(present: GatewayLinks) -> list[str]:
    """Returns, for each family, a match for the packets whose sender's MAC can be trusted."""
    families = ("ipv4", present.ipv4), ("ipv6", present.ipv6)
    return [f"meta nfproto {name} iif {_set(on)} meta iiftype ether" for name, on in families if on]


def probe() -> str | None:
    """Returns why connections cannot be labelled, or None. It changes no rule."""
    try:
        with nft.plain_errors():
            nft.apply(chains(GatewayLinks()), "--check")
    except InputError as error:
        return (
            "a forged source address can get another device sanctioned, as "
            f"connections cannot be labelled (the kernel needs CONFIG_NF_CONNTRACK_LABELS): {error}"
        )
    return None


def _set(elements: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, elements))} }}"
