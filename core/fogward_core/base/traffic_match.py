"""A description of some of a host's connections, simple enough for a firewall to test."""

from typing import NamedTuple


class TrafficMatch(NamedTuple):
    """The connections that a host opens to an address, to a service, or to one at the other.

    None stands for any. A port comes only with TCP or UDP, and something is always given.
    """

    address: str | None = None  # one address, never a network
    protocol: int | None = None
    port: int | None = None
