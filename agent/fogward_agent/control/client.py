"""Calls the control service of one node, here or elsewhere."""

import asyncio
import os
import pwd
import socket
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from google.protobuf.message import Message

from fogward_agent.control import Answer
from fogward_agent.control.replies import as_answer
from fogward_agent.control.socket_path import (
    USER_HEADER,
    VIA_HEADER,
    connect_socket,
    fallback_socket,
    socket_path,
)
from fogward_core.errors import InputError
from fogward_proto.rpc.client import Channel
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import control_pb2 as wire

if TYPE_CHECKING:  # a local command needs no keys, and starts sooner without their code
    from fogward_proto.pki.identity import Identity

CALL_TIMEOUT = 15.0
_MAX_REPLY_BYTES = 32 * 2**20  # a full table of sanctions, each with the longest reason
_RETRY_SECONDS = 0.2

Request = Message | Sequence[Message] | None  # a sequence is sent as a stream


class NoAnswer(Exception):
    """The node could not be asked, or did not reply. The text names the way forward."""


class Outdated(NoAnswer):
    """The agent runs, but in a version that lacks the call."""


class NotRunning(NoAnswer):
    """No agent listens on the socket."""


@dataclass(frozen=True, slots=True)
class LocalAgent:
    """The agent on this host, which is reached through the socket in its state folder."""

    state_dir: Path
    name: str | None = None  # known once it has answered

    def channel(self) -> Channel:
        return Channel(self._connect, _MAX_REPLY_BYTES)

    async def _connect(self) -> socket.socket:
        while True:
            try:
                if path := fallback_socket(self.state_dir):
                    return connect_socket(path)
                with socket_path(self.state_dir) as path:
                    return connect_socket(path)
            except BlockingIOError:
                await asyncio.sleep(_RETRY_SECONDS)
            except PermissionError:
                raise NoAnswer(f"no permission to use {self.state_dir}: use sudo") from None
            except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
                other_user = "; if root runs it, use sudo" if os.geteuid() else ""
                raise NotRunning(
                    f"no agent is running with state in {self.state_dir}: start `fogward agent`, "
                    f"or name its folder with --state-dir{other_user}"
                ) from None
            except OSError as error:
                raise NoAnswer(f"cannot reach an agent in {self.state_dir}: {error}") from None

    def __str__(self) -> str:
        return f"the agent in {self.state_dir}"


@dataclass(frozen=True, slots=True)
class RemoteAgent:
    """An agent on another host, which is reached over mutual TLS with an operator's key."""

    name: str
    endpoint: Endpoint
    operator: "Identity"
    absent: bool = False  # the fleet has not heard of it for over a day

    def channel(self) -> AbstractAsyncContextManager[Channel]:
        from fogward_proto.pki.identity import KeyHolder, Role
        from fogward_proto.rpc.tls import secure_channel

        expected = KeyHolder(self.name, Role.NODE)
        return secure_channel(self.operator, self.endpoint, expected, _MAX_REPLY_BYTES)

    def __str__(self) -> str:
        return f"{self.name}@{self.endpoint}"


Agent = LocalAgent | RemoteAgent


async def ask(
    agent: Agent,
    method: str,
    request: Request = None,
    timeout_seconds: float = CALL_TIMEOUT,
    via: str = "",
) -> Answer:
    """Calls one rpc of the service `Control`, and returns the fields of its reply.

    Raises NoAnswer if there is no reply, and InputError if the agent refuses the request. `via`
    goes into the history beside the user or the key, as in "the console at 192.168.1.7".
    """
    claims = {USER_HEADER: _user_name(), VIA_HEADER: via}
    headers = {name: quote(os.fsencode(text)) for name, text in claims.items() if text}
    try:
        async with agent.channel() as channel:
            request = request or wire.Question()
            reply = await channel.call(f"Control.{method}", request, timeout_seconds, headers)
    except RpcError as error:
        raise _translate_error(error, agent, timeout_seconds) from None
    return as_answer(reply)


def _user_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return f"uid-{os.getuid()}"


def _translate_error(error: RpcError, agent: Agent, timeout: float) -> Exception:
    match error.status:
        case Status.INVALID_ARGUMENT:
            return InputError(str(error))
        case Status.PERMISSION_DENIED:
            return InputError(f"{error}: pass an operator's folder as --keys")
        case Status.DEADLINE_EXCEEDED:
            return NoAnswer(f"{agent} gave no answer in {timeout:g} s; it may be hung or cut off")
        case Status.UNAVAILABLE:
            return NoAnswer(
                f"cannot reach {agent}; is it running under that name, with this fleet's keys? "
                f"({error})"
            )
        case Status.UNIMPLEMENTED:
            return Outdated(
                f"{agent} runs an earlier version, which lacks this command: upgrade it"
            )
        case code:
            return NoAnswer(f"{agent} failed with {code.name}; see its log ({error})")
