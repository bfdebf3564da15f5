"""Offers the control service to local users and to remote operators.

Local users reach it on a Unix socket, which only the agent's user may open. Remote operators reach
it on the gossip port, over mutual TLS.
"""

import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import grpc

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import Caller, Context, ControlService, claim
from fogward_agent.control.socket_path import SOCKET_FILE, USER_HEADER, grpc_address, socket_path
from fogward_agent.store.runtime_folder import make_runtime_folder, remove_runtime_folder
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.tls import serving
from fogward_proto.runtime.logs import ThrottledLog

log = logging.getLogger(__name__)

# Idle callers are soon dropped, and until then take only so many descriptors.
_LOCAL_OPTIONS = [
    ("grpc.max_allowed_incoming_connections", 256),
    ("grpc.server_handshake_timeout_ms", 5_000),
    ("grpc.max_connection_idle_ms", 5_000),
]


@asynccontextmanager
async def serve_local_users(agent: AgentParts) -> AsyncIterator[None]:
    """Serves on the Unix socket until the block ends.

    The state folder must be claimed by now, because a socket found there is replaced.
    """
    with _private_server(agent.settings.state_dir) as server:
        ControlService(agent, admit_local).add_to(server)
        if agent.keyring:
            from fogward_proto.rpc.key_service import KeyService
            from fogward_proto.v1.keys_pb2_grpc import add_KeysServicer_to_server

            add_KeysServicer_to_server(KeyService(agent.keyring), server)
        async with serving(server):
            yield


def serve_operators(agent: AgentParts, server: grpc.aio.Server, keyring: Keyring) -> None:
    """Adds the service, for operators only, to the server that the fleet calls."""
    from fogward_agent.gossip.admission import RoleAdmission

    warnings = ThrottledLog(log, quiet_seconds=60)
    admission = RoleAdmission(Role.OPERATOR, keyring, agent.metrics, warnings)

    async def admit(context: Context) -> Caller:
        return Caller(await admission.admit(context), has_key=True)

    ControlService(agent, admit).add_to(server)


async def admit_local(context: Context) -> Caller:
    """Admits any caller on the Unix socket, whose file mode has already kept others out.

    The name is the caller's own claim, as gRPC hides the uid.
    """
    return Caller(claim(context, USER_HEADER) or "unknown")


@contextmanager
def _private_server(state_dir: Path) -> Iterator[grpc.aio.Server]:
    """A server on a socket in the state folder, or in the runtime folder if that fails."""
    server = grpc.aio.server(options=_LOCAL_OPTIONS)
    with ExitStack() as stack:
        stack.callback(remove_runtime_folder, state_dir)
        try:
            _bind(server, stack.enter_context(socket_path(state_dir)))
        except (OSError, RuntimeError):
            try:
                _bind(server, path := make_runtime_folder(state_dir) / SOCKET_FILE)
            except (OSError, RuntimeError):
                raise InputError(
                    f"cannot make {SOCKET_FILE} in state_dir, /run/fogward or /dev/shm, "
                    "so local commands cannot reach the agent"
                ) from None
            log.warning("cannot make %s in %s, so it is %s", SOCKET_FILE, state_dir, path)
        yield server


def _bind(server: grpc.aio.Server, path: Path) -> None:
    """Binds a socket for this user alone. gRPC removes a stale one first, and its own at last."""
    usual = os.umask(0o177)  # a chmod after the bind would leave a moment in which others connect
    try:
        server.add_insecure_port(grpc_address(path))
    finally:
        os.umask(usual)
