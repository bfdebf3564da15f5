"""The sets that hold the connections that a sanction stops or keeps, and how rules look into them.

Each shape of match has a hash set of its own. One set of ranges could hold them all, but nftables
refuses ranges that overlap.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Role = Literal["stops", "keeps", "barred"]
LockRole = Literal["opens", "ranges"]

FAMILIES = {"ip": "ipv4_addr", "ip6": "ipv6_addr"}
HOSTS = {"mac": "ether_addr", **FAMILIES}
_TYPES = {**HOSTS, "protocol": "inet_proto", "port": "inet_service"}
_SERVICES = ("protocol",), ("protocol", "port")


class MatchSet(NamedTuple):
    """A set whose keys are a sanctioned host, followed by the fields that a match gives."""

    role: Role | LockRole
    host: str  # mac, ip or ip6
    fields: tuple[str, ...]  # of these, in this order: ip or ip6, protocol, port

    @property
    def name(self) -> str:
        return "_".join((self.role, self.host, "to", *self.fields))

    @property
    def declaration(self) -> str:
        key = " . ".join(_TYPES[each] for each in (self.host, *self.fields))
        counter = " counter;" if self.role == "stops" else ""
        flags = "interval" if self.role == "ranges" else "timeout"
        return f"set {self.name} {{ type {key}; flags {flags};{counter} }}"

    def in_request(self, host: str) -> Iterator[str]:
        """Yields the tests for a packet that the host sends.

        Under DNAT, conntrack reports where a connection ends up, and a sensor on the LAN reports
        what the host asked for. So either destination matches.
        """
        yield self._lookup(host, "{ip} daddr", "meta l4proto", "th dport")
        if self.fields != ("protocol",):
            for test in self._in_connection(host, "original", "daddr", "proto-dst"):
                yield f"ct status dnat {test}"

    def in_reply(self, host: str) -> Iterator[str]:
        """Yields the tests for an answer to the host."""
        yield from self._in_connection(host, "reply", "saddr", "proto-src")
        yield from self._in_connection(host, "original", "daddr", "proto-dst")

    def _in_connection(self, host: str, direction: str, address: str, port: str) -> list[str]:
        ends = f"ct {direction} {{ip}} {address}", "meta l4proto", f"ct {direction} {port}"
        test = self._lookup(host, *ends)
        # nft knows a port's type only after a test for one protocol.
        has_port = "port" in self.fields
        return [f"meta l4proto {each} {test}" for each in ("tcp", "udp")] if has_port else [test]

    def _lookup(self, host: str, address: str, protocol: str, port: str) -> str:
        if self.role == "ranges":  # nft 1.0.6 cannot look `meta l4proto` up among ranges
            protocol = "ct protocol"
        named = {"protocol": protocol, "port": port}
        key = (named.get(each) or address.format(ip=each) for each in self.fields)
        return f"{' . '.join((host, *key))} @{self.name}"


def match_sets(role: Role | LockRole, host: str) -> list[MatchSet]:
    """Returns the sets for one kind of host. Whatever is kept has an address."""
    families = FAMILIES if host == "mac" else (host,)
    if role == "barred":
        return [MatchSet(role, host, (family, "protocol", "port")) for family in families]
    shapes = [(family, *service) for family in families for service in ((), *_SERVICES)]
    return [MatchSet(role, host, each) for each in (*shapes, *_SERVICES * (role == "stops"))]
