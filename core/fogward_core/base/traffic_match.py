"""A description of some of a host's connections, simple enough for a firewall to test."""

from typing import NamedTuple

from fogward_core.base.addresses import parse_network
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.ip_protocols import protocol_name
from fogward_core.errors import InputError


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
        service = protocol_name(self.protocol)
        if self.port is not None:
            service += f" port {self.port}"
        return f"{self.address} on {service}" if self.address else service

    def check(self) -> None:
        """Raises InputError unless the match is as described above."""
        address, protocol, port = self
        if address is None and protocol is None:
            raise InputError("a match needs an address or a protocol")
        if address is not None and parse_network(str(address)).num_addresses != 1:
            raise InputError("a match takes one address, and no network")
        if protocol is not None and not (isinstance(protocol, int) and 0 <= protocol < 256):
            raise InputError("a match's protocol is a number from 0 to 255")
        is_port = protocol in (TCP, UDP) and isinstance(port, int) and 0 <= port < 65_536
        if port is not None and not is_port:
            raise InputError("a match's port is one of TCP or UDP, from 0 to 65535")
