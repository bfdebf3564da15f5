"""Works out which interfaces are uplinks, and which networks lie behind the others."""

import re
import socket
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fogward_agent.netlink.links import InterfaceAddress, Network, NextHop, merge_networks
from fogward_core.base.addresses import PRIVATE_RANGES, covers

LINK_LOCAL = ("169.254.0.0/16", "fe80::/10")

# A one-interface gateway that runs Docker or a VPN still has its devices on the uplink.
NO_LAN = re.compile(
    r"lo$|br-[0-9a-f]{12}$|docker|podman|balena|hassio|cni|flannel|cali|virbr|lx[cd]br"
    r"|tun|wg|tailscale|zt"
)


class LinkSides(NamedTuple):
    """The gateway's uplinks, and the networks on its LAN side."""

    uplinks: tuple[int, ...]  # the links that have a default route
    inside: tuple[str, ...]  # reached only through the other links
    shared: tuple[str, ...]  # on both sides, as a /64 that a mobile uplink passes on


def without_lan_advertisements(
    attached: Sequence[InterfaceAddress], hops: Sequence[NextHop]
) -> tuple[list[InterfaceAddress], list[NextHop]]:
    """Leaves out what a device on the LAN side advertised, so that it cannot pose as a router.

    A link is on that side if it has an IPv4 address, and another link has the configured default
    route. Private prefixes stay, as a Thread border router advertises one for its devices.
    """
    uplinks = {hop.link for hop in hops if hop.is_default and not hop.advertised}
    lans = {each.link for each in attached if each.address.version == 4 and uplinks} - uplinks
    # A program that handles advertisements itself marks only the route, and the kernel only the
    # address.
    advertised = {(each.link, each.network) for each in attached if each.advertised}
    advertised |= {(hop.link, hop.network) for hop in hops if hop.advertised}
    doubted = {(link, net) for link, net in advertised if link in lans and not is_private(net)}
    return (
        [each for each in attached if (each.link, each.network) not in doubted],
        [each for each in hops if (each.link, each.network) not in doubted],
    )


def sides_of(attached: Sequence[InterfaceAddress], hops: Sequence[NextHop]) -> LinkSides | None:
    """Returns the two sides, or None unless the gateway has both an uplink and a LAN."""
    attached, hops = without_lan_advertisements(attached, hops)
    uplinks = {hop.link for hop in hops if hop.is_default}
    virtual = {link for link, name in socket.if_nameindex() if NO_LAN.match(name)}
    # A VPN may route most of the internet without a default route.
    routes = [hop for hop in hops if hop.link not in virtual - uplinks or is_private(hop.network)]
    reached = {(each.link, each.network) for each in attached}
    reached |= {(hop.link, hop.network) for hop in routes if not hop.is_default}
    reached = {(link, network) for link, network in reached if _tells_sides_apart(network)}
    outer = {network for link, network in reached if link in uplinks}
    inner = {network for link, network in reached if link not in uplinks}
    lans = {network for link, network in reached if link not in virtual} - outer
    if not (uplinks and lans):
        return None
    inside = (part for network in inner - outer for part in _without(network, outer))
    return LinkSides(tuple(sorted(uplinks)), _cidrs(inside), _cidrs(inner & outer))


def is_private(network: Network) -> bool:
    return any(covers(cidr, network) for cidr in PRIVATE_RANGES)


def _tells_sides_apart(network: Network) -> bool:
    return not (network.is_link_local or network.is_multicast or network.is_loopback)


def _without(network: Network, holes: Iterable[Network]) -> list[Network]:
    """Cuts out the holes that lie within a network. A wider one loses to it, as routes do."""
    parts = [network]
    for hole in holes:
        if covers(str(network), hole):
            parts = [rest for part in parts for rest in _around(part, hole)]
    return parts


def _around(network: Network, hole: Network) -> list[Network]:
    if not network.overlaps(hole):
        return [network]
    if network.prefixlen >= hole.prefixlen:
        return []
    return [rest for half in network.subnets() for rest in _around(half, hole)]


def _cidrs(networks: Iterable[Network]) -> tuple[str, ...]:
    return tuple(str(each) for family in merge_networks(networks) for each in family)
