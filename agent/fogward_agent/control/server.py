"""Offers the control service to local users and to remote operators.

Local users reach it on a Unix socket, which only the agent's user may open. Remote operators reach
it on the gossip port, over mutual TLS.
"""

import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fogward_agent.control.local_server import LocalService, bind_private, serving_locally
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import SERVICE, Caller, Context, ControlService, claim
from fogward_agent.control.socket_path import SOCKET_FILE, USER_HEADER, socket_path
from fogward_agent.store.runtime_folder import make_runtime_folder, remove_runtime_folder
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.logs import ThrottledLog

if TYPE_CHECKING:
    import grpc

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve_local_users(agent: AgentParts) -> AsyncIterator[None]:
    """Serves on the Unix socket until the block ends.

    The state folder must be claimed by now, because a socket found there is replaced.
    """
    services = [LocalService(SERVICE, ControlService(agent, admit_local))]
    if agent.keyring:
        from fogward_proto.rpc.key_service import KeyService
        from fogward_proto.v1.keys_pb2 import DESCRIPTOR

        services.append(
            LocalService(DESCRIPTOR.services_by_name["Keys"], KeyService(agent.keyring))
        )
    with _private_socket(agent.settings.state_dir) as listener:
        async with serving_locally(listener, *services):
            yield


def serve_operators(agent: AgentParts, server: "grpc.aio.Server", keyring: Keyring) -> None:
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
