"""Finds out which node answers at an address, as gRPC does not tell a client."""

import asyncio
import ssl

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import (
    CERTIFICATE_FILE,
    KEY_FILE,
    Identity,
    KeyHolder,
    Role,
    certificate_pem,
)
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.sockets import open_socket


async def node_at(endpoint: Endpoint, identity: Identity, timeout_seconds: float) -> str:
    """Returns the name of the node at `endpoint`, from one TLS handshake.

    It does not check for revocation. A channel to that name does so later.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.set_alpn_protocols(["h2"])
    context.load_verify_locations(cadata=certificate_pem(identity.authority).decode())
    try:
        context.load_cert_chain(identity.folder / CERTIFICATE_FILE, identity.folder / KEY_FILE)
        async with asyncio.timeout(timeout_seconds):
            connection = await open_socket(*endpoint, context, timeout_seconds)
    except TimeoutError:
        raise InputError(f"no answer in {timeout_seconds:g} s") from None
    except ssl.SSLCertVerificationError:
        raise InputError("its key is not a valid one of this fleet") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot connect: {error}") from None
    with connection:
        assert isinstance(connection, ssl.SSLSocket)
        presented = connection.getpeercert(binary_form=True) or b""
    name, role = KeyHolder.of(x509.load_der_x509_certificate(presented))
    if role is not Role.NODE:
        raise InputError(f"the {role} {name} answers there, and not a node")
    return name
