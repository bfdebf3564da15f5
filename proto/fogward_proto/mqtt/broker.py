"""Where an MQTT broker is, and how to prove who we are to it."""

import socket
import ssl
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Self

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import CA_FILE, CERTIFICATE_FILE, KEY_FILE, Identity
from fogward_proto.runtime.names import Endpoint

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

    def tls_context(self) -> ssl.SSLContext | None:
        """Raises InputError if the file `ca` cannot be used."""
        if (identity := self.identity) is None:
            return _site_context(self.ca) if self.ca else None
        context = _FleetContext(ssl.PROTOCOL_TLS_CLIENT)
        context.follow(self.latest or (lambda: identity))
        return context


class _FleetContext(ssl.SSLContext):
    """A TLS context that connects with the latest key, and refuses a revoked broker.

    A context must not change once it was used, so this one delegates to a new one for each key.
    """

    def follow(self, latest: Callable[[], Identity]) -> None:
        self._latest, self._loaded = latest, latest()
        self._context = _context_for(self._loaded.folder)

    def wrap_socket(self, sock: socket.socket, *args: Any, **options: Any) -> ssl.SSLSocket:
        identity = self._latest()
        if identity.certificate != self._loaded.certificate:
            with suppress(OSError):  # files that are being replaced again wait for the next time
                self._context, self._loaded = _context_for(identity.folder), identity
        options["do_handshake_on_connect"] = True
        secure = self._context.wrap_socket(sock, *args, **options)
        if x509.load_der_x509_certificate(secure.getpeercert(True) or b"") in identity.revocations:
            secure.close()
            raise ConnectionError("the broker's key is revoked")
        return secure


def _context_for(folder: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=folder / CA_FILE)  # and no public CA
    context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    return context


def _site_context(ca: str) -> ssl.SSLContext:
    # It verifies the host's name. `create_default_context` would refuse most home-made CAs too.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca == SYSTEM_CA:
        context.load_default_certs()
        return context
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the file need not hold the root
    try:
        if not stat.S_ISREG(Path(ca).stat().st_mode):
            raise InputError(f"broker_ca: {ca} is not a file")
        context.load_verify_locations(ca)
    except ssl.SSLError:
        raise InputError(f"broker_ca: {ca} holds no certificate in PEM form") from None
    except OSError as error:
        raise InputError(f"broker_ca: cannot read {ca}: {error.strerror}") from None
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
