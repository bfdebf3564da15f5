"""How other nodes are named in settings and options. Commands load this without the settings."""

from typing import NamedTuple, Self

from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint, check_name


class Peer(NamedTuple):
    """Another member of the fleet: the name in its key, and where to call it."""

    name: str
    endpoint: Endpoint

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `name@host:port`, or `name:port` where the name resolves."""
        name, at, address = text.rpartition("@")
        endpoint = _callable(address)
        if not at and "." in endpoint.host:
            raise InputError(f"{text!r} needs the name in the peer's key, as in node-2@{text}")
        return cls(check_name(name if at else endpoint.host), endpoint)


class Seed(NamedTuple):
    """An entry of the setting `peers`, from which a node learns the rest of its fleet."""

    name: str | None  # without one, any node of the fleet at any of the host's addresses
    endpoint: Endpoint

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `name@host:port` or `host:port`."""
        name, at, address = text.rpartition("@")
        return cls(check_name(name) if at else None, _callable(address))


def _callable(text: str) -> Endpoint:
    endpoint = Endpoint.parse(text)
    if not endpoint.port:
        raise InputError(f"{text!r} needs the port on which the node listens")
    return endpoint
