"""The settings of mutual TLS for gRPC between two keys of the fleet."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import LRUCache

from fogward_proto.pki.identity import Identity, certificate_pem, key_pem

_CONTEXTS = LRUCache[object, ssl.SSLContext](maxsize=6)


def tls_context(
    identity: Identity, protocol: "ssl._SSLMethod", check_name: bool = False
) -> ssl.SSLContext:
    """Returns a context that shows this key, and demands one from the same CA. Do not change it.

    It reads no file, as the key folder may by now hold another key, or half of one.
    """
    wanted = identity.authority, identity.certificate, protocol, check_name
    if context := _CONTEXTS.get(wanted):
        return context
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode, context.check_hostname = ssl.CERT_REQUIRED, check_name
    context.hostname_checks_common_name = False
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    if protocol is ssl.PROTOCOL_TLS_SERVER:
        context.num_tickets = 0  # each connection proves its key anew
    context.set_alpn_protocols(["h2"])
    context.load_verify_locations(cadata=certificate_pem(identity.authority).decode())
    with (
        _piped(certificate_pem(identity.certificate)) as certificate,
        _piped(key_pem(identity.key)) as key,
    ):
        context.load_cert_chain(certificate, key)
    _CONTEXTS[wanted] = context
    return context


@contextmanager
def _piped(pem: bytes) -> Iterator[str]:
    """A path that gives these bytes once. `ssl` takes only paths, and no key may reach a disk."""
    reading, writing = os.pipe()
    try:
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)  # the longest certificate fills a quarter of a pipe
            pipe.write(pem)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
