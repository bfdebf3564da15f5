"""gRPC under the fleet's mutual TLS, where each end is known by its name and role."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, nullcontext
from functools import partial

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.tls_context import tls_context
from fogward_proto.rpc.client import Channel
from fogward_proto.rpc.connection import why_broken
from fogward_proto.rpc.limits import MAX_RPC_BYTES
from fogward_proto.rpc.server import MAX_CALLS, Server
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.resolver import SYSTEM_RESOLVER
from fogward_proto.runtime.sockets import connect_to, first_connected, listeners_at
from fogward_proto.runtime.waiting import readable, writable

CONNECT_TIMEOUT = 20.0  # for each address, with its handshake

_EXPIRED, _HOSTNAME_MISMATCH = 10, 62  # among OpenSSL's results of a verification


@asynccontextmanager
async def serving_securely(
    latest: Callable[[], Identity],
    listen: Endpoint,
    services: Mapping[str, object],
    max_calls: int = MAX_CALLS,
    message_bytes: int = MAX_RPC_BYTES,
) -> AsyncIterator[None]:
    """Runs a `Server` during the block, with the key that `latest` gives at each handshake.

    It admits every key of the fleet, so each service must check its caller.
    """
    turn = asyncio.Lock()

    async def secure(plain: socket.socket) -> ssl.SSLSocket:
        await readable(plain.fileno())  # a silent caller costs no memory of TLS
        context = tls_context(latest(), ssl.PROTOCOL_TLS_SERVER)
        return await _shake_hands(context.wrap_socket(plain, True, False), turn)

    server = Server(services, secure, max_calls, message_bytes=message_bytes)
    with ExitStack() as stack:
        async with server.serving([stack.enter_context(each) for each in listeners_at(listen)]):
            yield


@asynccontextmanager
async def secure_channel(
    identity: Identity, endpoint: Endpoint, expected: KeyHolder, reply_bytes: int = MAX_RPC_BYTES
) -> AsyncIterator[Channel]:
    """A channel on which only `expected` can answer, with an unrevoked key. It uses no proxy.

    A name that does not resolve raises RpcError at once.
    """
    first_good = identity.revocations.first_good(expected.name)
    name = expected.tls_name_from(first_good)
    stranger = f"what answers there is not the {expected.role} {expected.name}"
    if first_good > 1:
        revoked = f"its keys before key {first_good} are revoked"
        stranger = f"{revoked}: it shows one of those, or {stranger}"
    try:
        hosts = await SYSTEM_RESOLVER.addresses(endpoint.host)
    except InputError as error:
        raise RpcError(Status.UNAVAILABLE, str(error)) from None
    connect = partial(_connect, identity, hosts, endpoint.port, name, stranger)
    async with Channel(connect, reply_bytes, name) as channel:
        yield channel


async def node_at(endpoint: Endpoint, identity: Identity, timeout_seconds: float) -> str:
    """Returns the name of the node at `endpoint`, from one TLS handshake, or raises InputError.

    It does not check for revocation. A channel to that name does so later.
    """
    try:
        async with asyncio.timeout(timeout_seconds):
            hosts = await SYSTEM_RESOLVER.addresses(endpoint.host)
            connected = await _connect(identity, hosts, endpoint.port)
    except TimeoutError:
        raise InputError(f"no answer in {timeout_seconds:g} s") from None
    except RpcError as error:
        raise InputError(str(error)) from None
    with connected:
        presented = connected.getpeercert(binary_form=True) or b""
    name, role = KeyHolder.of(x509.load_der_x509_certificate(presented))
    if role is not Role.NODE:
        raise InputError(f"the {role} {name} answers there, and not a node")
    return name


async def _connect(
    identity: Identity, hosts: list[str], port: int, name: str | None = None, stranger: str = ""
) -> ssl.SSLSocket:
    """Connects to any key of the fleet, or to one with that name. `stranger` is the refusal."""

    async def attempt(host: str) -> ssl.SSLSocket:
        context = tls_context(identity, ssl.PROTOCOL_TLS_CLIENT, check_name=bool(name))
        async with asyncio.timeout(CONNECT_TIMEOUT):
            with await connect_to(host, port) as plain:
                secure = context.wrap_socket(plain, False, False, server_hostname=name)
            return await _shake_hands(secure)

    try:
        return await first_connected(hosts, attempt)
    except ssl.SSLCertVerificationError as error:
        known = {_HOSTNAME_MISMATCH: stranger, _EXPIRED: "its key has expired, by the clock here"}
        problem = known.get(error.verify_code, "its key is not a valid one of this fleet")
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
        problem = f"what answers there breaks TLS off, so check the port; {why_broken(error)}"
    except socket.gaierror:  # the address is a number, which leaves only its interface
        problem = "cannot connect: this host has no such interface"
    except OSError as error:
        problem = f"cannot connect: {os.strerror(error.errno) if error.errno else 'no answer'}"
    raise RpcError(Status.UNAVAILABLE, problem)


async def _shake_hands(secure: ssl.SSLSocket, turn: asyncio.Lock | None = None) -> ssl.SSLSocket:
    """Handshakes that share `turn` take one step at a time, so that a crowd delays no verdict."""
    with ExitStack() as on_failure:
        on_failure.enter_context(secure)
        while True:
            try:
                async with turn or nullcontext():
                    await asyncio.sleep(0)
                    secure.do_handshake()
            except ssl.SSLWantReadError:
                await readable(secure.fileno())
            except ssl.SSLWantWriteError:
                await writable(secure.fileno())
            else:
                on_failure.pop_all()
                return secure
