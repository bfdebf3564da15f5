"""IP addresses as 16 bytes. IPv4 is in its IPv4-mapped form, so one column holds both families."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from itertools import compress

import numpy as np

from fogward_core.arrays import Array, Mask, isin_sorted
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
_ONE_HOST, _MIN_SINGLES_TO_SEARCH = b"\xff" * 16, 32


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
    return np.ascontiguousarray(addresses).view("<u8").reshape(-1, 2)


def is_ipv4(addresses: Array) -> Mask:
    halves = words(addresses)
    mapped: Mask = (halves[:, 0] == 0) & (halves[:, 1].astype(np.uint32) == 0xFFFF0000)
    return mapped


class Networks:
    """A set of CIDR ranges that tests a whole column at once."""

    def __init__(self, ranges: Iterable[str]) -> None:
        bases, masks = [], []
        for network in map(parse_network, ranges):
            bases.append(pack_address(str(network.network_address)))
            masks.append(network.netmask.packed.rjust(16, b"\xff"))
        # A large fleet's members are looked up, where each range costs a pass over the column.
        singles = [base for base, mask in zip(bases, masks, strict=True) if mask == _ONE_HOST]
        is_many = len(singles) > _MIN_SINGLES_TO_SEARCH
        self._singles = np.array(sorted(singles) if is_many else [], "S16")
        if is_many:
            wide = [mask != _ONE_HOST for mask in masks]
            bases, masks = list(compress(bases, wide)), list(compress(masks, wide))
        self._bases = words(packed_column(bases))[:, :, None]
        self._masks = words(packed_column(masks))[:, :, None]

    def __contains__(self, address: bytes) -> bool:
        return bool(self.contains(np.frombuffer(address, ADDRESS))[0])

    def contains(self, addresses: Array) -> Mask:
        equal = words(addresses).T.copy() & self._masks == self._bases
        inside: Mask = (equal[:, 0] & equal[:, 1]).any(axis=0)
        if len(self._singles):
            inside |= isin_sorted(self._singles, np.ascontiguousarray(addresses).view("S16"))
        return inside


GROUPS = Networks(GROUP_RANGES)
