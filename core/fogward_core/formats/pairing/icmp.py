"""What ICMP's types mean for pairing. ICMP has its type for a source port, and its code next."""

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.flows import ICMP, ICMPV6

_REQUEST_OF = {
    (ICMP, 0): 8,  # echo
    (ICMP, 14): 13,  # timestamp
    (ICMP, 16): 15,  # information
    (ICMP, 18): 17,  # address mask
    (ICMPV6, 129): 128,  # echo
    (ICMPV6, 136): 135,  # neighbour discovery
}
ICMP_ERRORS = {(ICMP, kind) for kind in (3, 4, 5, 11, 12)} | {(ICMPV6, n) for n in (1, 2, 3, 4)}

# The tables have a place for each type of ICMP and of ICMPv6, after 256 for all other protocols.
_FIRST_PLACE = np.zeros(256, np.intp)
_FIRST_PLACE[[ICMP, ICMPV6]] = 256, 512


def _places(protocol: Array, kind: Array) -> Array:
    places: Array = _FIRST_PLACE.take(protocol) + (kind & 255)
    return places


_IS_ERROR = np.zeros(768, bool)
_IS_ERROR[_places(*np.array(list(ICMP_ERRORS)).T)] = True
_OPPOSITE = np.tile(np.arange(256, dtype=np.uint16), 3)
for (_protocol, _reply), _request in _REQUEST_OF.items():
    _OPPOSITE[_FIRST_PLACE[_protocol] + [_reply, _request]] = _request, _reply


def is_icmp_error(protocol: Array, src_port: Array) -> Mask:
    return _IS_ERROR.take(_places(protocol, src_port))


def reversed_ports(protocol: Array, src_port: Array, dst_port: Array) -> tuple[Array, Array]:
    """The source and destination ports of what goes the other way, in any protocol."""
    places = _places(protocol, src_port)
    icmp = places >= 256
    return np.where(icmp, _OPPOSITE.take(places), dst_port), np.where(icmp, dst_port, src_port)
