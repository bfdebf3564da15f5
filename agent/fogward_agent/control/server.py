"""Offers the control service to local users and to remote operators.

Local users reach it on a Unix socket, which only the agent's user may open. Remote operators reach
it on the gossip port, over mutual TLS.
"""

import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import Caller, ControlService, claim
from fogward_agent.control.socket_path import SOCKET_FILE, USER_HEADER, socket_path
from fogward_agent.store.runtime_folder import make_runtime_folder, remove_runtime_folder
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.server import Server, ServerCall
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.sockets import BACKLOG

log = logging.getLogger(__name__)

MAX_LOCAL_CALLS, MAX_IDLE_CALLERS = 128, 32


@asynccontextmanager
async def serve_local_users(agent: AgentParts) -> AsyncIterator[None]:
    """Serves on the Unix socket until the block ends.

    The state folder must be claimed by now, because a socket found there is replaced.
    """
    services: dict[str, object] = {"Control": ControlService(agent, admit_local)}
    if agent.keyring:
        from fogward_proto.rpc.key_service import KeyService

        services["Keys"] = KeyService(agent.keyring)
    with _private_socket(agent.settings.state_dir) as listener:
        async with serving_locally(listener, services):
            yield


@asynccontextmanager
async def serving_locally(
    listener: socket.socket, services: Mapping[str, object]
) -> AsyncIterator[None]:
    """Serves until the block ends, and then closes the socket and removes its file."""
    server = Server(services, max_calls=MAX_LOCAL_CALLS, max_waiting=MAX_IDLE_CALLERS)
    with listener:
        listener.listen(BACKLOG)
        async with server.serving([listener]):
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(listener.getsockname())  # noqa: PTH108


def service_for_operators(agent: AgentParts, keyring: Keyring) -> ControlService:
    """The service for the port that the fleet calls."""
    from fogward_agent.gossip.admission import RoleAdmission

    warnings = ThrottledLog(log, quiet_seconds=60)
    admission = RoleAdmission(Role.OPERATOR, keyring, agent.metrics, warnings)
    return ControlService(agent, lambda call: Caller(admission.admit(call), has_key=True))


def admit_local(call: ServerCall) -> Caller:
    """Admits any caller on the Unix socket, whose file mode has already kept others out.

    The name is the caller's own claim, which knows who ran sudo.
    """
    return Caller(claim(call, USER_HEADER) or "unknown")


def bind_private(path: Path) -> socket.socket:
    """Binds a socket for this user alone, in place of a stale one. Raises OSError."""
    if path.is_socket():
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    usual = os.umask(0o177)  # a chmod after the bind would leave a moment in which others connect
    try:
        listener.bind(bytes(path))
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(usual)
    return listener


@contextmanager
def _private_socket(state_dir: Path) -> Iterator[socket.socket]:
    """A socket in the state folder, or in the runtime folder if that fails."""
    with ExitStack() as stack:
        stack.callback(remove_runtime_folder, state_dir)
        try:
            listener = bind_private(stack.enter_context(socket_path(state_dir)))
        except OSError:
            try:
                listener = bind_private(path := make_runtime_folder(state_dir) / SOCKET_FILE)
            except OSError:
                raise InputError(
                    f"cannot make {SOCKET_FILE} in state_dir, /run/fogward or /dev/shm, "
                    "so local commands cannot reach the agent"
                ) from None
            log.warning("cannot make %s in %s, so it is %s", SOCKET_FILE, state_dir, path)
        yield listener
