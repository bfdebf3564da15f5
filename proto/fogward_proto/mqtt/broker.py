"""Where an MQTT broker is, and how to prove who we are to it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Self

from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.names import Endpoint

if TYPE_CHECKING:  # a link without TLS never loads it
    import ssl

SYSTEM_CA = "system"  # in place of a file: the public CAs that this host trusts

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True, slots=True)
class Broker:
    """The address of an MQTT broker, and how each end proves itself to the other.

    The fleet's broker takes an `identity`. A site's own takes a login, and has TLS if it has a
    `ca`. Only one source of trust ever counts, so no failure leads to another.
    """

    host: str
    port: int
    identity: Identity | None = None  # with one, the link is mutual TLS
    latest: Callable[[], Identity] | None = field(default=None, compare=False)
    _: KW_ONLY
    ca: str | None = None  # a file of certificates, or SYSTEM_CA
    username: str | None = None
    read_password: Callable[[], str | None] = field(default=lambda: None, compare=False, repr=False)

    @classmethod
    def parse(
        cls,
        url: str,
        identity: Identity | None = None,
        latest: Callable[[], Identity] | None = None,
    ) -> Self:
        """Reads an mqtt:// or mqtts:// URL.

        Only mqtts:// needs `identity`. Each new connection asks `latest` for the current one, so a
        renewed key needs no restart.
        """
        endpoint, tls = split_url(url)
        if tls and identity is None:
            raise InputError(f"{url} needs keys, which `fogward init` makes")
        return cls(*endpoint, identity if tls else None, latest)

    @property
    def url(self) -> str:
        scheme = "mqtts" if self.identity or self.ca else "mqtt"
        return f"{scheme}://{Endpoint(self.host, self.port)}"

    def tls_context(self) -> "ssl.SSLContext | None":
        """Raises InputError if the file `ca` cannot be used."""
        if not (self.identity or self.ca):
            return None
        import ssl

        from fogward_proto.mqtt.tls import FleetContext, site_context

        if (identity := self.identity) is None:
            return site_context(None if self.ca == SYSTEM_CA else self.ca)
        context = FleetContext(ssl.PROTOCOL_TLS_CLIENT)
        context.follow(self.latest or (lambda: identity))
        return context


def split_url(url: str) -> tuple[Endpoint, bool]:
    """Where a broker's URL points, and whether it asks for TLS."""
    scheme, _, address = url.removesuffix("/").partition("://")
    if scheme in _DEFAULT_PORTS:
        if ":" not in address.rpartition("]")[2]:
            address += f":{_DEFAULT_PORTS[scheme]}"
        with suppress(InputError):
            if (endpoint := Endpoint.parse(address)).port:
                return endpoint, scheme == "mqtts"
    # The URL is not quoted, as it may hold a password.
    login = "; a login goes in broker_username and broker_password" if "@" in url else ""
    raise InputError(f"a broker's URL is mqtt://host[:port] or mqtts://host[:port]{login}")
