"""gRPC under the fleet's mutual TLS, where each end is known by its name and role."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from urllib.parse import quote

import grpc

from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity, KeyHolder, certificate_pem, key_pem
from fogward_proto.rpc.limits import RequestLimit, limit_replies
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.resolver import SYSTEM_RESOLVER

MAX_RPC_BYTES = 4 * 2**20
MAX_CALLS = 64
MAX_WAITING_CONNECTIONS = 192  # beyond those with a call; a process may have 1,024 descriptors

# Nothing of ours is compressed, so a compressed message can only be meant to swell.
_UNCOMPRESSED = "grpc.compression_enabled_algorithms_bitset", 1


def secure_server(
    identity: Identity,
    listen: Endpoint,
    latest: Callable[[], Identity] | None = None,
    max_calls: int = MAX_CALLS,
    message_bytes: int = MAX_RPC_BYTES,
) -> grpc.aio.Server:
    """Returns a server that is bound and not yet started.

    It admits every key of the fleet, so each service must check its caller. One of gRPC's threads
    asks `latest` for the key before each handshake.
    """

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal identity
        before, identity = identity, latest() if latest else identity
        return None if identity.certificate == before.certificate else _configuration(identity)

    server = grpc.aio.server(
        interceptors=[RequestLimit()],
        options=[
            _UNCOMPRESSED,
            ("grpc.max_receive_message_length", message_bytes),
            ("grpc.so_reuseport", 0),  # or two agents would silently share a port
            ("grpc.max_allowed_incoming_connections", max_calls + MAX_WAITING_CONNECTIONS),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_connection_idle_ms", 60_000),
        ],
        maximum_concurrent_rpcs=max_calls,
    )
    credentials = grpc.dynamic_ssl_server_credentials(
        _configuration(identity),
        renewed,  # type: ignore[arg-type]  # the stubs overlook that None means no change
        require_client_authentication=True,
    )
    try:
        server.add_secure_port(str(listen), credentials)
    except RuntimeError:
        raise InputError(f"cannot listen on {listen}: it is taken, or not this host's") from None
    return server


@asynccontextmanager
async def secure_channel(
    identity: Identity, endpoint: Endpoint, expected: KeyHolder, reply_bytes: int = MAX_RPC_BYTES
) -> AsyncIterator[grpc.aio.Channel]:
    """A channel on which only `expected` can answer, with an unrevoked key.

    It shares no state with earlier ones. A name that does not resolve raises AioRpcError.
    """
    name = expected.tls_name_from(identity.revocations.first_good(expected.name))
    credentials = grpc.ssl_channel_credentials(
        certificate_pem(identity.authority),
        key_pem(identity.key),
        certificate_pem(identity.certificate),
    )
    options = [
        _UNCOMPRESSED,
        ("grpc.max_receive_message_length", reply_bytes),
        ("grpc.ssl_target_name_override", name),
        ("grpc.use_local_subchannel_pool", 1),  # the shared pool remembers its back-off
        ("grpc.enable_http_proxy", 0),
    ]
    async with grpc.aio.secure_channel(await _target(endpoint), credentials, options) as channel:
        if reply_bytes <= MAX_RPC_BYTES:  # only an operator's command asks for more, for long lists
            limit_replies(channel)
        yield channel


async def _target(endpoint: Endpoint) -> str:
    """The endpoint's addresses. gRPC's own resolver knows only DNS and /etc/hosts, and no mDNS."""
    try:
        hosts = await SYSTEM_RESOLVER.addresses(endpoint.host)
    except InputError as error:
        empty = grpc.aio.Metadata()
        raise grpc.aio.AioRpcError(grpc.StatusCode.UNAVAILABLE, empty, empty, str(error)) from None
    # A target lists one family. gRPC dials a mapped address over IPv4, even where IPv6 is off.
    mapped = (quote(host, safe=":") if ":" in host else f"::ffff:{host}" for host in hosts)
    return "ipv6:" + ",".join(f"[{host}]:{endpoint.port}" for host in mapped)


def _configuration(identity: Identity) -> grpc.ServerCertificateConfiguration:
    pair = key_pem(identity.key), certificate_pem(identity.certificate)
    return grpc.ssl_server_certificate_configuration([pair], certificate_pem(identity.authority))


@asynccontextmanager
async def serving(server: grpc.aio.Server) -> AsyncIterator[None]:
    """Runs the server during the block."""
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=None)
