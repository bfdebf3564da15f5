"""Offers the control service to local users and to remote operators."""

import logging
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import grpc

from fogward_agent.config.settings import Settings
from fogward_agent.control.admission import OperatorAdmission, admit_local
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import ControlService
from fogward_agent.control.socket_path import SOCKET_FILE, grpc_address, socket_path
from fogward_agent.gossip.component import GossipComponent
from fogward_agent.guard import Guard
from fogward_agent.learning.deployer import Deployer
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.sources.source import Source
from fogward_agent.store.runtime_folder import make_runtime_folder, remove_runtime_folder
from fogward_core.errors import InputError
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.key_service import KeyService
from fogward_proto.rpc.tls import serving
from fogward_proto.v1.keys_pb2_grpc import add_KeysServicer_to_server

log = logging.getLogger(__name__)

# Idle callers are soon dropped, and until then take only so many descriptors.
_LOCAL_OPTIONS = [
    ("grpc.max_allowed_incoming_connections", 256),
    ("grpc.server_handshake_timeout_ms", 5_000),
    ("grpc.max_connection_idle_ms", 5_000),
]


class ControlServer:
    """The agent's end of the operator's commands.

    Local users reach it on a Unix socket, which only the agent's user may open. Remote operators
    reach it on the gossip port, over mutual TLS. Both get the same service.
    """

    def __init__(
        self,
        guard: Guard,
        deployer: Deployer,
        intakes: Sequence[Source],
        gossip: GossipComponent | None,
        keyring: Keyring | None,
        settings: Settings,
        metrics: AgentMetrics,
    ) -> None:
        self._agent = AgentParts(guard, deployer, intakes, gossip, keyring, settings, metrics)

    @asynccontextmanager
    async def locally(self) -> AsyncIterator[None]:
        """Serves on the Unix socket until the block ends.

        The state folder must be claimed by now, because a socket found there is replaced.
        """
        with _private_server(self._agent.settings.state_dir) as server:
            ControlService(self._agent, admit_local).add_to(server)
            if keyring := self._agent.keyring:
                add_KeysServicer_to_server(KeyService(keyring), server)
            async with serving(server):
                yield

    def answer_on(self, server: grpc.aio.Server, keyring: Keyring) -> None:
        """Adds the service, for operators only, to the server that the fleet calls."""
        admit = OperatorAdmission(keyring, self._agent.metrics).admit
        ControlService(self._agent, admit).add_to(server)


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
