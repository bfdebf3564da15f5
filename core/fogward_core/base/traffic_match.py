"""A description of some of a host's connections, simple enough for a firewall to test."""

from typing import NamedTuple

from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP

_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "ICMPv6"}


class TrafficMatch(NamedTuple):
    """The connections that a host opens to an address, to a service, or to one at the other.

    None stands for any. A port comes only with TCP or UDP, and something is always given.
    """

    address: str | None = None  # one address, never a network
    protocol: int | None = None
    port: int | None = None

    def __str__(self) -> str:
        """As in "TCP port 23", "192.0.2.1" or "192.0.2.1 on UDP port 53"."""
        if self.protocol is None:
            return self.address or "everything"
        service = _PROTOCOLS.get(self.protocol, f"protocol {self.protocol}")
        if self.port is not None:
            service += f" port {self.port}"
        return f"{self.address} on {service}" if self.address else service
