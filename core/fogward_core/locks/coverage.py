"""How permits are spelled, and which of them lie within others."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from itertools import chain

from fogward_core.base.flows import TCP, UDP
from fogward_core.base.host_text import looks_like_address, parse_network, read_mac
from fogward_core.base.names import MAX_NAME_LENGTH
from fogward_core.errors import InputError
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Opening, Permit

_NAME = re.compile(r"(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)


def checked(permit: Permit) -> Permit:
    """The permit in its one spelling. Raises InputError if it can stand for nothing.

    >>> [checked(Permit(each)).destination for each in ("API.Example.com.", "192.0.2.1/32")]
    ['api.example.com', '192.0.2.1']
    """
    text, protocol, ports, source = permit
    if mac := read_mac(text):
        text = mac
    elif looks_like_address(text):
        network = parse_network(text)
        text = str(network if network.num_addresses > 1 else network.network_address)
    elif not _is_spelled_as_name(text := text.lower().removesuffix(".")):
        raise InputError(f"{text[:60]!r} is not a name, an address, a network or a MAC")
    if protocol is not None and protocol not in range(256):
        raise InputError(f"{protocol} is not an IP protocol")
    if ports is not None:
        first, last = ports = int(ports[0]), int(ports[1])
        if protocol not in (TCP, UDP):
            raise InputError("a port needs a protocol, which is TCP or UDP")
        if not 0 <= first <= last <= 65_535:
            raise InputError("a port is a number up to 65535, and a range begins with the lower")
    if source not in ("learned", "operator", "mud"):
        raise InputError("an entry is learned, the operator's, or from a MUD file")
    return Permit(text, None if protocol is None else int(protocol), ports, source)


def is_whole_name(text: str) -> bool:
    """Whether a name from traffic, which can be any text, stands for itself alone in a permit.

    >>> list(map(is_whole_name, ("a.example", "*.example", "any", "10.0.0.1", "a b")))
    [True, False, False, False, False]
    """
    return _is_spelled_as_name(text) and is_name(text) and not text.startswith("*")


def _is_spelled_as_name(text: str) -> bool:
    return len(text) <= MAX_NAME_LENGTH and _NAME.fullmatch(text) is not None


@lru_cache(maxsize=1024)
def is_name(destination: str) -> bool:
    return destination not in (ANYWHERE, LOCAL_NETWORKS) and not looks_like_address(destination)


def patterns_over(name: str) -> list[str]:
    """The destinations that have this name in them.

    >>> patterns_over("a.example")
    ['a.example', '*.a.example', '*.example']
    """
    labels = name.split(".")
    return [name, *(".".join(["*", *labels[at:]]) for at in range(len(labels)))]


def with_all_below(destination: str) -> str:
    """A name as a domain with all below it. Any other destination stands for itself."""
    return f"*.{destination.removeprefix('*.')}" if is_name(destination) else destination


def has_service(entry: Permit | Opening, protocol: int | None, port: int | None) -> bool:
    if entry.protocol not in (None, protocol):
        return False
    return not entry.ports or (port is not None and entry.ports[0] <= port <= entry.ports[1])


def has_destination(outer: str, inner: str) -> bool:
    if outer in (inner, ANYWHERE):
        return True
    if outer.startswith("*."):
        return is_name(inner) and f".{inner}".endswith(outer[1:])
    wide, narrow = _network(outer), _network(inner)
    return bool(wide and narrow and narrow[0] in wide and narrow.prefixlen >= wide.prefixlen)


def includes(outer: Permit, inner: Permit) -> bool:
    """Whether `outer` allows all that `inner` does."""
    ends = inner.ports or (None,)
    has_ports = all(has_service(outer, inner.protocol, port) for port in ends)
    return has_ports and has_destination(outer.destination, inner.destination)


def overlap(one: Permit, other: Permit) -> bool:
    """Whether some connection falls under both."""
    if None not in (one.protocol, other.protocol) and one.protocol != other.protocol:
        return False
    if (
        one.ports
        and other.ports
        and max(one.ports, other.ports)[0] > min(one.ports, other.ports)[1]
    ):
        return False
    places = one.destination, other.destination
    return has_destination(*places) or has_destination(*reversed(places))


class PermitSet:
    """Permits, grouped so that a test for overlap looks at few of them."""

    def __init__(self, permits: Iterable[Permit]) -> None:
        self._groups = defaultdict[str | None, list[Permit]](list)
        for each in permits:
            self._groups[_group_of(each.destination)].append(each)

    def is_clear_of(self, permit: Permit) -> bool:
        """Whether none of them overlaps this permit."""
        groups, group = self._groups, _group_of(permit.destination)
        near = [groups.get(group, []), groups.get(None, [])] if group else groups.values()
        return not any(overlap(permit, each) for each in chain(*near))


def _group_of(destination: str) -> str | None:
    """What only overlapping destinations share, or None for one that spans many groups."""
    if is_name(destination):
        labels = destination.split(".")[-2:]
        return None if labels[0] == "*" else ".".join(labels)
    return None if "/" in destination or destination == ANYWHERE else destination


@lru_cache(maxsize=1024)
def _network(destination: str) -> IPv4Network | IPv6Network | None:
    try:
        return parse_network(destination) if looks_like_address(destination) else None
    except InputError:  # a MAC, or a finding's name such as 10.0.0.300
        return None
