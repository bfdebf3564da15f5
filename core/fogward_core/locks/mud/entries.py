"""Reads one entry of a from-device access list (RFC 8519) as the connections that it matches."""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network

from fogward_core.base.host_text import looks_like_address, parse_network, read_mac
from fogward_core.errors import InputError
from fogward_core.locks.mud.document import Element
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, PortRange

Network = IPv4Network | IPv6Network

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58  # not from base.flows, as commands start without numpy
MAX_PORT = 65_535
EVERY_PORT = (0, MAX_PORT)

_LABEL = r"([a-z0-9_][a-z0-9_-]{0,61})?[a-z0-9]"  # as in YANG's inet:domain-name
_NAME = re.compile(rf"({_LABEL}\.)*{_LABEL}")
_ETHERTYPES = {
    4: ("ipv4", "2048", "0x0800", "0x800", "0800"),
    6: ("ipv6", "34525", "0x86dd", "86dd"),
}
_ECHO_REQUESTS = 8, 128


def is_host_name(text: str) -> bool:
    """Whether both a MUD file and a permit can hold it as a name."""
    return (
        len(text) <= 253
        and _NAME.fullmatch(text) is not None
        and text not in (ANYWHERE, LOCAL_NETWORKS)
        and not looks_like_address(text)
    )


@dataclass
class AclEntry:
    """An access control entry. A packet must meet all of its conditions."""

    name: str
    accepts: bool
    versions: set[int]  # of IP; none if it is about ARP or the like
    destinations: list[str | Network] = field(default_factory=list)
    peer_class: str = ""  # such as my-controller, whose members the file does not give
    protocols: set[int] | None = None
    ports: list[PortRange] | None = None
    only_replies: bool = False
    from_device: bool = False  # it says that the device opens the connection
    unchecked: list[str] = field(default_factory=list)  # conditions that only the sender decides
    unknown: list[str] = field(default_factory=list)  # other conditions that a lock cannot test

    def limit_to(self, *protocols: int) -> None:
        self.protocols = set(protocols) if self.protocols is None else self.protocols & {*protocols}


def read_entry(ace: Element, list_type: str) -> AclEntry:
    name = ace.member("name", "rule-name").value
    forwarding = ace.member("actions").member("forwarding")
    if forwarding.identity() not in ("accept", "drop", "reject"):
        raise forwarding.error("must be accept, drop or reject")
    stray = set(ace.members()) - {"name", "rule-name", "matches", "actions", "statistics"}
    if stray and not ace.member("matches").value:  # if misspelt, it would match everything
        raise ace.error(f"has {min(stray)[:60]!r}, and no matches")
    entry = AclEntry(
        repr(name[:60]) if isinstance(name, str) else ace.path,
        forwarding.identity() == "accept",
        {version for version in (4, 6) if f"ipv{version}" in list_type} or {4, 6},
    )
    _read_matches(entry, ace.member("matches"))
    if "source port" in entry.unchecked and entry.ports is None:
        # This is how a file describes a service that the device offers.
        if entry.from_device:
            entry.unknown.append("a source port alone")
        else:
            entry.only_replies = True
    return entry


def _read_matches(entry: AclEntry, matches: Element, header: str = "") -> None:
    for name, value in matches.members().items():
        if value.value is None and header != "mud":  # taken as absent, it would match everything
            raise value.error("must not be null")
        match header, name.removesuffix("-acl").removesuffix("-range-or-operator"):
            case "", "l2" | "l3" | "l4":  # drafts wrote the names of YANG's choices too
                _read_matches(entry, value)
            case "", "mud" | "eth" | "ipv4" | "ipv6" | "tcp" | "udp" | "icmp" as inner:
                if inner.startswith("ipv"):
                    entry.versions &= {int(inner[-1])}
                elif inner not in ("mud", "eth"):
                    entry.limit_to(*{"tcp": [TCP], "udp": [UDP], "icmp": [ICMP, ICMPV6]}[inner])
                _read_matches(entry, value, inner)
            case "mud", "local-networks" if value.value is not False:
                entry.destinations.append(LOCAL_NETWORKS)
            case "mud", "my-controller" | "same-manufacturer":
                entry.peer_class = name
            case "mud", "controller" | "manufacturer" | "model":
                entry.peer_class = f"{name} {value.text()[:80]!r}"
            case "eth", "ethertype":
                ethertype = str(value.value).strip().lower()
                entry.versions &= {v for v, forms in _ETHERTYPES.items() if ethertype in forms}
            case "eth", "destination-mac-address":
                if not (mac := read_mac(value.text())):
                    raise value.error("must be a MAC address")
                entry.destinations.append(mac)
            case "ipv4" | "ipv6", "protocol":
                entry.limit_to(value.number(255))
            case "ipv4" | "ipv6", "destination-ipv4-network" | "destination-ipv6-network":
                entry.destinations.append(_network(value))
            case "ipv4" | "ipv6", "dst-dnsname":
                host = value.text().lower().removesuffix(".")
                if looks_like_address(host):
                    entry.destinations.append(_network(value))
                elif is_host_name(host):
                    entry.destinations.append(host)
                else:
                    entry.unknown.append(f"{host[:80]!r}, which is not a host's name")
            case _, "destination-port" | "destination-port-range" if entry.ports is None:
                entry.limit_to(TCP, UDP)
                entry.ports = _ports(value)
            case _, "source-port" | "source-port-range":
                entry.limit_to(TCP, UDP)
                if _ports(value) != [EVERY_PORT]:
                    entry.unchecked.append("source port")
            case _, "direction-initiated":
                if value.identity() not in ("from-device", "to-device"):
                    raise value.error("must be from-device or to-device")
                entry.from_device = value.identity() == "from-device"
                entry.only_replies = not entry.from_device
            case "icmp", "type" if value.number(255) in _ECHO_REQUESTS:
                entry.limit_to(ICMP if value.number(255) == 8 else ICMPV6)
                entry.unchecked.append("ICMP type")
            case "icmp", "type":
                entry.only_replies = True  # errors and answers, which open no connection
            case "icmp", "code" if matches.member("type").value is not None:
                pass
            case _:
                entry.unknown.append(repr(name[:60]))


def _network(value: Element) -> Network:
    text = value.text()
    try:
        return parse_network(text)
    except InputError:
        raise value.error(f"must be an address or a network, not {text[:60]!r}") from None


def _ports(value: Element) -> list[PortRange]:
    if isinstance(value.value, int | str):
        return [(value.number(MAX_PORT),) * 2]
    given = set(value.members())
    if given == {"lower-port", "upper-port"}:
        first, last = (value.member(end).number(MAX_PORT) for end in ("lower-port", "upper-port"))
        if first > last:
            raise value.error("has a lower-port above its upper-port")
        return [(first, last)]
    if given - {"operator"} != {"port"}:
        raise value.error("must have either a port, or a lower-port and an upper-port")
    port, operator = value.member("port").number(MAX_PORT), value.member("operator")
    ranges = {
        "eq": [(port, port)],
        "lte": [(0, port)],
        "gte": [(port, MAX_PORT)],
        "neq": ports_without([EVERY_PORT], (port, port)),
    }.get(operator.identity() if "operator" in given else "eq")
    if ranges is None:
        raise operator.error("must be eq, neq, lte or gte")
    return ranges


def ports_without(ranges: list[PortRange], removed: PortRange) -> list[PortRange]:
    """What is left of some ranges of ports.

    >>> ports_without([(1, 100), (443, 443)], (23, 23))
    [(1, 22), (24, 100), (443, 443)]
    """
    return [
        (low, high)
        for first, last in ranges
        for low, high in ((first, min(last, removed[0] - 1)), (max(first, removed[1] + 1), last))
        if low <= high
    ]
