"""The settings of mutual TLS for gRPC between two keys of the fleet."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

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
    context.sslsocket_class = _IsolatedSocket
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


class _IsolatedSocket(ssl.SSLSocket):
    """A TLS socket that neither suffers from another's failure, nor passes its own on.

    Newer Pythons leave a broken pipe in OpenSSL's queue of errors, which a thread's connections
    share. The next one that has to wait then fails with it (python/cpython#148594).
    """

    def do_handshake(self, *arguments: Any) -> None:
        with _empty_error_queue():
            super().do_handshake(*arguments)

    def recv(self, *arguments: Any) -> bytes:
        with _empty_error_queue():
            return super().recv(*arguments)

    def send(self, *arguments: Any) -> int:
        with _empty_error_queue():
            return super().send(*arguments)


@contextmanager
def _empty_error_queue() -> Iterator[None]:
    _clear_errors()
    try:
        yield
    except OSError:
        _clear_errors()
        raise


def _clear_errors() -> None:
    """`ssl` has no function for this, but does it whenever it raises an SSLError."""
    with suppress(ssl.SSLError):
        _unanswered_handshake(threading.get_ident()).do_handshake()


@cache
def _unanswered_handshake(_thread: int) -> ssl.SSLObject:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    return context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)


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
