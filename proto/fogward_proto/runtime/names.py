"""Names of nodes and keys, and the host:port form of addresses."""

import re
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple, Self

from fogward_core.errors import InputError

_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", re.ASCII)
_HOST_PORT = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]+)):(?P<port>[0-9]{1,5})")


def is_name(text: str) -> bool:
    return _DNS_LABEL.fullmatch(text) is not None


def check_name(text: str) -> str:
    """Returns `text` if it is a valid name, which means a DNS label, or raises InputError.

    Only a DNS label is plain text in a topic, an ACL, a path and a certificate alike.
    """
    if not is_name(text):
        raise InputError(
            f"{text[:80]!r} is not a valid name: use up to 63 lower-case letters, digits "
            "and inner hyphens, as in node-1"
        )
    return text


def check_host(text: str) -> str:
    if len(text) > 253 or not _HOST_NAME.fullmatch(text):
        try:
            IPv6Address(text)
        except ValueError:
            raise InputError(f"{text[:80]!r} is not a host name or an IP address") from None
    return text


class Endpoint(NamedTuple):
    """A host, by name or address, and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _HOST_PORT.fullmatch(text)
        if not match or int(match["port"]) > 65535:
            raise InputError(f"{text[:80]!r} is not host:port, as in 127.0.0.1:9000 or [::1]:9000")
        return cls(check_host(match["ipv6"] or match["host"]), int(match["port"]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def collides_with(self, other: "Endpoint") -> bool:
        """Whether two servers on one machine could not listen at both."""
        hosts = {"127.0.0.1" if each.host == "localhost" else each.host for each in (self, other)}
        overlap = len(hosts) == 1 or not hosts.isdisjoint(("0.0.0.0", "::"))
        return overlap and self.port == other.port != 0

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
