"""Reads the gateway's addresses and routes from the kernel. See rtnetlink(7)."""

import struct
from collections.abc import Iterable, Iterator
from ipaddress import (
    IPv4Address,
    IPv4Network,
    IPv6Address,
    IPv6Network,
    collapse_addresses,
    ip_address,
    ip_network,
)
from socket import AF_INET, AF_INET6
from typing import NamedTuple

from fogward_agent.netlink import messages

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_GET_ADDRESSES, _GET_ROUTES = 22, 26
_ADDRESS_HEADER = struct.Struct("=BB2xI")  # family, prefix length, link
_ROUTE_HEADER = struct.Struct("=BB3xBxB4x")  # family, prefix length, protocol, type
_HOP_HEADER = struct.Struct("=H2xI")  # length, link
_IFA_ADDRESS, _IFA_LOCAL, _IFA_PROTO = 1, 2, 11
_FROM_ADVERTISEMENT = b"\x02"  # IFAPROT_KERNEL_RA
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_MULTIPATH, _RTA_VIA = 1, 4, 5, 9, 18
_UNICAST = 1
_BY_REDIRECT, _BY_ADVERTISEMENT = 1, 9  # RTPROT_REDIRECT and RTPROT_RA


class InterfaceAddress(NamedTuple):
    """One of the gateway's addresses, with its network and the index of its interface."""

    link: int
    address: Address
    network: Network
    far_end: Address | None  # of a point-to-point link
    advertised: bool = False  # the kernel made it from a router advertisement


class NextHop(NamedTuple):
    """Where a route leads next: an interface, and a router unless the network is on the link."""

    link: int
    router: Address | None
    network: Network  # where the route leads
    advertised: bool = False  # a packet on the link made this route, and any device can send one

    @property
    def is_default(self) -> bool:
        return self.network.prefixlen <= 1  # a VPN overrides the default route with its two halves


def interface_addresses() -> Iterator[InterfaceAddress]:
    """Yields every address of the gateway, except for loopback."""
    for _, _, payload in messages.ask(messages.ROUTE, _GET_ADDRESSES, bytes(_ADDRESS_HEADER.size)):
        family, prefix, link = _ADDRESS_HEADER.unpack_from(payload)
        found = messages.attributes(payload, _ADDRESS_HEADER.size)
        near = found.get(_IFA_LOCAL, found.get(_IFA_ADDRESS))
        if near and family in (AF_INET, AF_INET6):
            address, far = ip_address(near), ip_address(found.get(_IFA_ADDRESS, near))
            if not address.is_loopback:
                network = ip_network((far, prefix), strict=False)
                advertised = found.get(_IFA_PROTO) == _FROM_ADVERTISEMENT
                far_end = None if far == address else far
                yield InterfaceAddress(link, address, network, far_end, advertised)


def hops() -> Iterator[NextHop]:
    """Yields the next hops of each route in each routing table."""
    for _, _, payload in messages.ask(messages.ROUTE, _GET_ROUTES, bytes(_ROUTE_HEADER.size)):
        family, prefix, protocol, kind = _ROUTE_HEADER.unpack_from(payload)
        if family not in (AF_INET, AF_INET6) or kind != _UNICAST:
            continue
        found = messages.attributes(payload, _ROUTE_HEADER.size)
        first = found.get(_RTA_DST, bytes(4 if family == AF_INET else 16))
        network = ip_network((ip_address(first), prefix), strict=False)
        advertised = protocol in (_BY_REDIRECT, _BY_ADVERTISEMENT)
        if _RTA_OIF in found:
            (link,) = struct.unpack("=I", found[_RTA_OIF])
            yield NextHop(link, _router(found), network, advertised)
        paths = found.get(_RTA_MULTIPATH, b"")
        while paths:
            length, link = _HOP_HEADER.unpack_from(paths)
            path = messages.attributes(paths[:length], _HOP_HEADER.size)
            yield NextHop(link, _router(path), network, advertised)
            paths = paths[length:]


def merge_networks(networks: Iterable[Network]) -> tuple[list[IPv4Network], list[IPv6Network]]:
    """Returns the fewest networks that cover the same addresses, for IPv4 and for IPv6."""
    listed = list(networks)
    ipv4 = collapse_addresses(each for each in listed if isinstance(each, IPv4Network))
    ipv6 = collapse_addresses(each for each in listed if isinstance(each, IPv6Network))
    return list(ipv4), list(ipv6)


def _router(found: dict[int, bytes]) -> Address | None:
    # RTA_VIA is a router of the other family, behind two bytes that say which.
    packed = found.get(_RTA_GATEWAY) or found.get(_RTA_VIA, b"")[2:]
    return ip_address(packed) if packed else None
