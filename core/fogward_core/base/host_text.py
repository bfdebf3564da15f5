"""Tells a MAC, an address and a name apart as people type them. It needs no numpy."""

import re
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network

from fogward_core.errors import InputError

_IPV4, _IPV6 = r"\d{1,3}(\.\d{1,3}){3}", r"[0-9a-f]*(:[0-9a-f.]*){2,}"
_MAC = r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}|([0-9a-f]{4}\.){2}[0-9a-f]{4}"
_WHOLE_MAC = re.compile(_MAC, re.IGNORECASE | re.ASCII)
# Loose, so that a mistyped address is never taken for the name that some device has announced.
_ADDRESS = re.compile(rf"(\d+(\.\d*)+|{_IPV6}(%\w+)?|{_MAC})(/.*)?", re.IGNORECASE)
ADDRESS_WITHIN = re.compile(f"{_IPV4}|{_IPV6}|{_MAC}", re.IGNORECASE)


def read_mac(text: str) -> str | None:
    """Returns a MAC in lower case and with colons, or None if the text is no MAC.

    >>> read_mac("AA-BB-CC-00-11-22"), read_mac("aabb.cc00.1122"), read_mac("10.0.0.1")
    ('aa:bb:cc:00:11:22', 'aa:bb:cc:00:11:22', None)
    """
    return bytes.fromhex(re.sub("[:.-]", "", text)).hex(":") if _WHOLE_MAC.fullmatch(text) else None


def looks_like_address(text: str) -> bool:
    """Whether it was meant as an address, a network or a MAC, even a wrong one.

    >>> list(map(looks_like_address, ("cafe", "cam.2", "10.0.0.0/8", "10.0.0.300", "aa:bb:cc")))
    [False, False, True, True, True]
    """
    return _ADDRESS.fullmatch(text) is not None


def parse_network(cidr: str) -> IPv4Network | IPv6Network:
    """Reads a CIDR range. An address is a network of one, and ::ffff:a.b.c.d is the IPv4 host."""
    try:
        network = ip_network(cidr, strict=False)
    except ValueError:
        raise InputError(
            f"{cidr[:60]!r} is not an address or a network such as 192.168.1.0/24"
        ) from None
    if isinstance(network, IPv4Network):
        return network
    # Made anew from its number, which drops a %zone: that is free text, and would reach a rule.
    first = IPv6Address(int(network.network_address))
    if first.ipv4_mapped:
        return IPv4Network((first.ipv4_mapped, network.prefixlen - 96))
    return IPv6Network((first, network.prefixlen))
