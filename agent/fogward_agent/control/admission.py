"""Decides who may use the control service. Each check returns the caller's name, for the log."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc

from fogward_agent.control.socket_path import USER_HEADER
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError
from fogward_proto.runtime.logs import ThrottledLog

Context = grpc.aio.ServicerContext[Any, Any]
Admit = Callable[[Context], Awaitable[str]]


async def admit_local(context: Context) -> str:
    """Admits any caller on the Unix socket, whose file mode has already kept others out.

    The name is the caller's own claim, as gRPC hides the uid.
    """
    headers = dict(context.invocation_metadata() or ())
    return f"local user {headers.get(USER_HEADER, 'unknown')[:64]!r}"


class OperatorAdmission:
    """Admits a remote caller only if its key has the role `operator` and is not revoked."""

    def __init__(self, keyring: Keyring, metrics: AgentMetrics) -> None:
        self._keyring = keyring
        self._metrics = metrics
        self._warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)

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
        self._warnings.warn("refused a command", problem)
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, problem)
