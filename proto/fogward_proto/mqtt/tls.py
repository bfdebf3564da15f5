"""The TLS contexts for the fleet's broker and for a site's own."""

import socket
import ssl
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import CA_FILE, CERTIFICATE_FILE, KEY_FILE, Identity


class FleetContext(ssl.SSLContext):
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


def site_context(ca: str | None) -> ssl.SSLContext:
    """Trusts the certificates in a file, or else the public CAs that this host trusts."""
    # It verifies the host's name. `create_default_context` would refuse most home-made CAs too.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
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
