"""What may become an indicator at all. The node and the operator's signer both check it."""

from ipaddress import ip_address, ip_network

from fogward_core.base.domains import is_public, read_domain
from fogward_core.base.host_text import read_mac
from fogward_core.base.kinds import Kind
from fogward_core.base.public_addresses import CARRIER_RANGES, NEVER_PUBLIC
from fogward_core.base.shared_hosting import serves_many

# The kinds whose destination is the culprit. That of a scan or a flood is the victim.
BLAMES_DESTINATION = frozenset({
    Kind.BEACON, Kind.LONG_CONNECTION, Kind.UPLOAD, Kind.DNS_TUNNEL, Kind.NEW_DESTINATION,
    Kind.REFUSED, Kind.LISTED, Kind.LEARNED,
})  # fmt: skip

_NOT_PUBLIC = tuple(map(ip_network, (*NEVER_PUBLIC, *CARRIER_RANGES)))


def is_well_formed(destination: str) -> bool:
    """Whether it is a public address or a domain, in its one spelling.

    >>> [is_well_formed(each) for each in ("203.0.113.9", "a.net", "10.0.0.1", "1.0.0.0/8", "net")]
    [True, True, False, False, False]
    """
    try:
        address = ip_address(destination)
    except ValueError:
        return read_domain(destination) == destination and not read_mac(destination)
    is_spelled = destination == str(address) and "%" not in destination
    return is_spelled and not any(address in each for each in _NOT_PUBLIC)


def why_not_shareable(destination: str) -> str | None:
    """Why no site may share a destination, or None.

    >>> why_not_shareable("api.telegram.org"), why_not_shareable("c2.evil.net")
    ('it belongs to a provider that many others use', None)
    """
    if not is_well_formed(destination):
        return "it is not a public address or domain"
    if not read_domain(destination):
        return None
    if not is_public(destination):
        return "it is not a public domain of one owner"
    if serves_many(destination):
        return "it belongs to a provider that many others use"
    return None
