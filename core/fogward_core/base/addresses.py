"""IP addresses as 16 bytes. IPv4 is in its IPv4-mapped form, so one column holds both families."""

from bisect import bisect_right
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address

import numpy as np

from fogward_core.arrays import Array, Mask, constant
from fogward_core.base.host_text import parse_network as parse_network
from fogward_core.base.host_text import read_mac
from fogward_core.errors import InputError

ADDRESS = np.dtype("V16")
PRIVATE_RANGES = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)

GROUP_RANGES = ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")  # multicast and broadcast
IPV4_PREFIX = bytes(10) + b"\xff\xff"
_LINK_LOCAL = (b"\xfe\x80", IPV4_PREFIX + bytes([169, 254]))
_ORDERED = np.dtype("S16")
# A view with named fields would take several times as long to make.
_WORDS, _QUARTERS = np.dtype(("<u8", 2)), np.dtype(("<u4", 4))
_IPV4_HIGH, _IPV4_MIDDLE = constant(0, np.uint64), constant(0xFFFF0000, np.uint32)


def pack_address(text: str) -> bytes:
    try:
        packed = ip_address(text).packed
    except ValueError:
        raise InputError(f"{text[:60]!r} is not an IP address") from None
    return packed if len(packed) == 16 else IPV4_PREFIX + packed


def format_address(packed: bytes) -> str:
    if packed.startswith(IPV4_PREFIX):
        return "{}.{}.{}.{}".format(*packed[12:])
    return str(IPv6Address(packed))


def spell_mac_or_network(text: str) -> str:
    """Returns a MAC or a network in the one spelling under which it is kept."""
    try:
        return read_mac(text) or str(parse_network(text))
    except InputError:
        raise InputError(
            f"{text[:60]!r} is not an address or a network such as 192.168.1.0/24, nor a MAC"
        ) from None


def is_ipv4_address(address: bytes) -> bool:
    return address.startswith(IPV4_PREFIX)


def is_link_local(address: bytes) -> bool:
    return address.startswith(_LINK_LOCAL)


def covers(cidr: str, network: IPv4Network | IPv6Network) -> bool:
    outer = parse_network(cidr)
    return network.network_address in outer and network.prefixlen >= outer.prefixlen


def covers_all(outer: Iterable[str], inner: Iterable[str]) -> bool:
    """Whether each of the `inner` networks lies within one of the `outer`. MACs cover none."""
    wide = [each for each in outer if not read_mac(each)]
    return all(any(covers(cidr, each) for cidr in wide) for each in map(parse_network, inner))


def packed_column(addresses: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join(addresses), ADDRESS)


def address_column(texts: Iterable[str]) -> Array:
    return packed_column(map(pack_address, texts))


def words(addresses: Array) -> Array:
    """Views each address as two little-endian 64-bit words, for masking and hashing."""
    return addresses.ravel().view(_WORDS)


def is_ipv4(addresses: Array) -> Mask:
    high, middle = addresses.view(_WORDS)[..., 0], addresses.view(_QUARTERS)[..., 2]
    mapped: Mask = (high == _IPV4_HIGH) & (middle == _IPV4_MIDDLE)
    return mapped


class Networks:
    """A set of CIDR ranges that tests a whole column at once.

    It keeps the addresses at which the set begins and ends, in order. An address is inside if an
    odd number of them come up to it.
    """

    def __init__(self, ranges: Iterable[str]) -> None:
        edges: list[int] = []
        for first, end in sorted(map(_span, ranges)):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += first, end
        self._edges = [edge.to_bytes(16) for edge in edges if edge < 2**128]
        self._edge_column = np.array(self._edges, _ORDERED)
        self._is_odd = np.arange(len(edges) + 1) % 2 == 1

    def __contains__(self, address: bytes) -> bool:
        return bisect_right(self._edges, address) % 2 == 1

    def contains(self, addresses: Array) -> Mask:
        inside: Mask = self._is_odd[
            self._edge_column.searchsorted(addresses.view(_ORDERED), "right")
        ]
        return inside


def _span(cidr: str) -> tuple[int, int]:
    """A range's first address and the one after its last, as numbers."""
    network = parse_network(cidr)
    first = int.from_bytes((IPV4_PREFIX + network.network_address.packed)[-16:])
    return first, first + network.num_addresses


GROUPS = Networks(GROUP_RANGES)
