"""What ICMP's types mean for pairing. ICMP has its type for a source port, and its code next."""

from collections.abc import Iterable

import numpy as np

from fogward_core.arrays import Array, Mask, constant, rows_where
from fogward_core.base.flows import ICMP, ICMPV6

SOLICITATION, ADVERTISEMENT = 135, 136  # of IPv6 neighbours

_REQUEST_OF = {
    (ICMP, 0): 8,  # echo
    (ICMP, 14): 13,  # timestamp
    (ICMP, 16): 15,  # information
    (ICMP, 18): 17,  # address mask
    (ICMPV6, 129): 128,  # echo
    (ICMPV6, ADVERTISEMENT): SOLICITATION,
}
ICMP_ERRORS = {(ICMP, kind) for kind in (3, 4, 5, 11, 12)} | {(ICMPV6, n) for n in (1, 2, 3, 4)}
_NEEDS_FRAGMENTING = 4  # a code of ICMP's "unreachable"
_NO_PORT, _TYPE_BITS = 2**16, constant(255, np.uint16)

# The tables have a place for each type of ICMP and of ICMPv6, after 256 for all other protocols.
_FIRST_PLACE = np.zeros(256, np.uint16)
_FIRST_PLACE[[ICMP, ICMPV6]] = 256, 512


def _places(protocol: Array, kind: Array) -> Array:
    places: Array = _FIRST_PLACE.take(protocol) + (kind & _TYPE_BITS)
    return places


class IcmpTypes:
    """A set of pairs of protocol and type that tests whole columns at once."""

    def __init__(self, types: Iterable[tuple[int, int]]) -> None:
        self._members = np.zeros(768, bool)
        self._members[_places(*np.array(list(types)).T)] = True

    def contains(self, protocol: Array, src_port: Array) -> Mask:
        return self._members.take(_places(protocol, src_port))


_ERRORS, _REPLIES = IcmpTypes(ICMP_ERRORS), IcmpTypes(_REQUEST_OF)
_UNREACHABLE = IcmpTypes([(ICMP, 3), (ICMPV6, 1)])
EXPIRED = IcmpTypes([(ICMP, 11), (ICMPV6, 3)])  # out of hops, which is what a traceroute asks for
REQUESTS = IcmpTypes((protocol, request) for (protocol, _), request in _REQUEST_OF.items())
# A neighbour advertisement is not here, because hosts also send it unasked.
ANSWERS = IcmpTypes(ICMP_ERRORS | _REQUEST_OF.keys() - {(ICMPV6, ADVERTISEMENT)})

_OPPOSITE = np.tile(np.arange(256, dtype=np.uint16), 3)
for (_protocol, _reply), _request in _REQUEST_OF.items():
    _OPPOSITE[_FIRST_PLACE[_protocol] + [_reply, _request]] = _request, _reply


def is_icmp(protocol: Array) -> Mask:
    found: Mask = _FIRST_PLACE.take(protocol).astype(bool)
    return found


def is_icmp_error(protocol: Array, src_port: Array) -> Mask:
    return _ERRORS.contains(protocol, src_port)


def says_unreachable(protocol: Array, kind: Array, code: Array) -> Mask:
    too_big: Mask = (protocol == ICMP) & (code == _NEEDS_FRAGMENTING)
    return _UNREACHABLE.contains(protocol, kind) & ~too_big


def reversed_ports(protocol: Array, src_port: Array, dst_port: Array) -> tuple[Array, Array]:
    """The source and destination ports of what goes the other way, in any protocol."""
    places = _places(protocol, src_port)
    icmp = places >= 256
    return np.where(icmp, _OPPOSITE.take(places), dst_port), np.where(icmp, dst_port, src_port)


def end_ports(protocol: Array, src_port: Array, dst_port: Array) -> Array:
    """A row of numbers for the senders and one for the receivers, which an answer has swapped.

    ICMP has no ports, so the asker gets the request's type and the other side none.
    """
    ports = np.array([src_port, dst_port], np.uint64)
    if len(rows := rows_where(is_icmp(protocol))):
        protocol, kind = protocol[rows], src_port[rows]
        is_reply = _REPLIES.contains(protocol, kind)
        asker = np.where(is_reply, _OPPOSITE.take(_places(protocol, kind)), kind)
        ports[:, rows] = _NO_PORT
        ports[is_reply.view(np.uint8), rows] = asker
    return ports
