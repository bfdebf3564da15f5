"""Who may use the control service. Each way in returns the caller's name, for the log."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc

from fogward_agent.control.socket_path import USER_HEADER
from fogward_agent.runtime.logs import Complaints
from fogward_agent.runtime.metrics import Metrics
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError

Context = grpc.aio.ServicerContext[Any, Any]
Admit = Callable[[Context], Awaitable[str]]


async def admit_local(context: Context) -> str:
    """The socket's mode has let the caller in. Its name is its own word, as gRPC hides the uid."""
    headers = dict(context.invocation_metadata() or ())
    return f"local user {headers.get(USER_HEADER, 'unknown')[:64]!r}"


class OperatorsOnly:
    def __init__(self, keyring: Keyring, metrics: Metrics) -> None:
        self._keyring = keyring
        self._metrics = metrics
        self._complaints = Complaints(logging.getLogger(__name__), quiet_seconds=60)

    async def admit(self, context: Context) -> str:
        try:
            name, role = self._keyring.caller(context)
        except RevokedKeyError as error:
            await self._refuse(context, "revoked", str(error))
        if role is not Role.OPERATOR:
            problem = f"{name} has the role {role}; only operators give commands"
            await self._refuse(context, "role", problem)
        return f"operator {name!r}"

    async def _refuse(self, context: Context, reason: str, problem: str) -> NoReturn:
        self._metrics.callers_refused.labels(reason).inc()
        self._complaints.warn("refused a command", problem)
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, problem)
