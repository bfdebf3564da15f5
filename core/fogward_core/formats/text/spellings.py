"""How text formats spell addresses, counts, protocols, MAC addresses and names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import ADDRESS, IPV4_PREFIX, pack_address
from fogward_core.base.flows import ICMP, ICMPV6, LIMITS, TCP, UDP
from fogward_core.base.macs import mac_number
from fogward_core.base.names import MAX_NAME_LENGTH
from fogward_core.errors import InputError
from fogward_core.formats.text.numbers import WholeNumber

PROTOCOL_NUMBERS = {"tcp": TCP, "udp": UDP, "icmp": ICMP}
UNNAMED_PROTOCOL = 255  # reserved by IANA, so it is mistaken for no real protocol

# As in /etc/protocols, where Suricata and Argus look them up.
_PROTOCOLS = PROTOCOL_NUMBERS | {"ipv6-icmp": ICMPV6, "icmpv6": ICMPV6, "igmp": 2, "ipencap": 4}
_PROTOCOLS |= {"egp": 8, "dccp": 33, "ipv6": 41, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50}
_PROTOCOLS |= {"ah": 51, "ipv6-nonxt": 59, "eigrp": 88, "ospf": 89, "pim": 103, "vrrp": 112}
_PROTOCOLS |= {"l2tp": 115, "sctp": 132, "udplite": 136, "hopopt": 0, "ipv4": 4, "ip-encap": 4}
_PROTOCOLS |= {"ipsec-esp": 50, "ipsec-ah": 51, "ospfigp": 89}

_MAC = re.compile(r"[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}")
_MAX_ADDRESS_LENGTH = 100  # with the name of an interface
_ALL_OCTETS = re.compile(r"(?:[1-9][0-9]{0,2}+\.|0\.)++")
_OCTETS = {str(octet): bytes([octet]) for octet in range(256)}


def parse_address(text: str) -> bytes:
    # A scan names a new address on every line, and `ipaddress` costs as much as the rest of it.
    try:
        a, b, c, d = text.split(".")
        return IPV4_PREFIX + _OCTETS[a] + _OCTETS[b] + _OCTETS[c] + _OCTETS[d]
    except (ValueError, KeyError):
        return _other_address(text[:_MAX_ADDRESS_LENGTH])


def ipv4_column(texts: Sequence[str]) -> Array | None:
    """All at once, if every text is an IPv4 address."""
    joined = ".".join(texts) + "."
    if set(map(str.count, texts, repeat("."))) != {3} or not _ALL_OCTETS.fullmatch(joined):
        return None
    octets = np.fromstring(joined[:-1].replace(".", " "), np.uint16, sep=" ")
    if octets.max() > 255:
        return None
    packed = np.empty((len(texts), 16), np.uint8)
    packed[:, :12], packed[:, 12:] = list(IPV4_PREFIX), octets.reshape(-1, 4)
    return packed.view(ADDRESS).ravel()


@lru_cache(maxsize=1024)
def _other_address(text: str) -> bytes:
    try:
        return pack_address(text)
    except InputError:
        raise InputError("not an IP address") from None


parse_byte = WholeNumber(255)
parse_port = WholeNumber(65535)
parse_count = WholeNumber(LIMITS["src_bytes"][1])


def parse_protocol(text: str) -> int:
    if text[:1].isdigit():
        return parse_byte(text)
    if text.lower() not in _PROTOCOLS:
        raise InputError("not a protocol's number or a name such as tcp")
    return _PROTOCOLS[text.lower()]


def parse_mac(text: str) -> int:
    if not _MAC.fullmatch(text):
        raise InputError("not a MAC address such as 00:17:88:01:02:03")
    return mac_number(text)


def parse_name(text: str) -> str:
    """A DNS or host name as a `NameRecord` holds it: in lower case, and without a final dot."""
    name = text.removesuffix(".")
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isascii() and name.isprintable()):
        raise InputError(f"not a name of 1 to {MAX_NAME_LENGTH} printable ASCII characters")
    return name.lower()
