"""Where an MQTT broker is, and how to prove who we are to it."""

import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import CA_FILE, CERTIFICATE_FILE, KEY_FILE, Identity
from fogward_proto.runtime.names import Endpoint

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True, slots=True)
class Broker:
    """The address of an MQTT broker, and the key with which to connect to it."""

    host: str
    port: int
    identity: Identity | None = None  # with one, the link is mutual TLS
    latest: Callable[[], Identity] | None = field(default=None, compare=False)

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
        return f"{'mqtts' if self.identity else 'mqtt'}://{Endpoint(self.host, self.port)}"

    def tls_context(self) -> ssl.SSLContext | None:
        if (identity := self.identity) is None:
            return None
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
