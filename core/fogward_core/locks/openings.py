"""Turns permits into addresses, and tests connections against those as the kernel does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import (
    GROUP_RANGES,
    format_address,
    is_ipv4_address,
    pack_address,
    parse_network,
)
from fogward_core.base.flows import FIN, ICMP, ICMPV6, RST, SYN, TCP, UDP, UNKNOWN, FlowBatch
from fogward_core.base.macs import is_mac
from fogward_core.devices.site import EVERYWHERE, Site
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.locks.coverage import has_service
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Opening, Permit

_DHCP_PORTS = 67, 547
# Replies and errors, which belong to another's connection, and IPv6's neighbour discovery.
_ICMP_UPKEEP = {ICMP: (0, 3, 4, 5, 11, 12, 14), ICMPV6: (1, 2, 3, 4, *range(129, 138), 143)}

EVERY_LOCK = frozenset(map(Opening, GROUP_RANGES))
"""Multicast and broadcast reach nobody outside, and are how devices are found."""


def may_be_named(addresses: Array, site: Site) -> Mask:
    """Which addresses an answer may open. Whoever owns a name can point it anywhere."""
    inside: Mask = site.local.contains(addresses) | site.own.contains(addresses)
    return ~(inside | site.protected.contains(addresses))


def networks_for(destination: str, site: Site) -> list[str]:
    """What a destination other than a name stands for at present."""
    if destination == ANYWHERE:
        return list(EVERYWHERE)
    if destination == LOCAL_NETWORKS:
        return list(site.local_ranges)
    if is_mac(destination):
        held = site.bindings.addresses_of(destination)
        return [format_address(each) for each in held if each in site.local or each in site.own]
    return [destination]


def openings_at(network: str, permits: Iterable[Permit]) -> Iterator[Opening]:
    """A device may also ping the servers of its profile. A MUD file says that for itself."""
    icmp = ICMPV6 if ":" in network else ICMP
    for each in permits:
        is_icmp = each.protocol in (ICMP, ICMPV6) and each.source != "mud"
        if not is_icmp:
            yield Opening(network, each.protocol, each.ports)
        if is_icmp or (each.source != "mud" and each.protocol and "/" not in network):
            yield Opening(network, icmp)


def are_openings(batch: FeatureBatch) -> Mask:
    """Which reports are the first of a connection that a local device has opened."""
    flows = batch.flows
    found: Mask = (batch.grown[0] > 0) & batch.local & batch.spoke & ~are_leftovers(flows)
    for protocol, types in _ICMP_UPKEEP.items():
        if (is_icmp := found & (flows.protocol == protocol)).any():
            found &= ~(is_icmp & np.isin(flows.src_port, types))
    return found


def are_leftovers(flows: FlowBatch) -> Mask:
    """Which reports show only the closing packets of a connection that was counted before."""
    flags = np.where(flows.tcp_flags == UNKNOWN, SYN, flows.tcp_flags)
    found: Mask = (flows.protocol == TCP) & (flags & SYN == 0) & (flags & (FIN | RST) != 0)
    return found


def is_lifeline(address: bytes, protocol: int, port: int, site: Site) -> bool:
    """Whether the firewall lets any device through to this, without an opening."""
    if protocol == UDP and port in _DHCP_PORTS:
        return address in site.local or site.is_gateway(address)
    return protocol in (TCP, UDP) and (address, port) in site.lifelines


class OpeningIndex:
    """Openings, arranged for looking a connection up."""

    def __init__(self, openings: Iterable[Opening]) -> None:
        # By the number of bits that the network leaves free, and then by the others.
        self._networks = defaultdict[int, dict[int, list[Opening]]](dict)
        for each in openings:
            first, free = each.network, 0
            if "/" in first:
                network = parse_network(first)
                first, free = str(network[0]), network.max_prefixlen - network.prefixlen
            number = int.from_bytes(pack_address(first))
            self._networks[free].setdefault(number >> free, []).append(each)

    def allows(self, address: bytes, protocol: int | None, port: int | None) -> bool:
        number, is_ipv6 = int.from_bytes(address), not is_ipv4_address(address)
        return any(
            has_service(each, protocol, port) and (":" in each.network) == is_ipv6
            for free, networks in self._networks.items()
            for each in networks.get(number >> free, ())
        )
