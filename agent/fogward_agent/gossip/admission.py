"""Decides who may call a service on the gossip port."""

from dataclasses import dataclass
from typing import Any, NoReturn

import grpc

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError
from fogward_proto.runtime.logs import ThrottledLog

Context = grpc.aio.ServicerContext[Any, Any]
_STATUS = {
    "role": grpc.StatusCode.PERMISSION_DENIED,
    "revoked": grpc.StatusCode.PERMISSION_DENIED,
    "basis": grpc.StatusCode.FAILED_PRECONDITION,
    "size": grpc.StatusCode.RESOURCE_EXHAUSTED,
}
# For each role: the rule that other callers are told, and how the log begins a refusal.
_WORDING = {
    Role.NODE: ("only nodes gossip", "turned a caller away ({reason})"),
    Role.OPERATOR: ("only operators give commands", "refused a command"),
}


@dataclass(frozen=True, slots=True)
class RoleAdmission:
    """Admits a caller only if its key has the given role and is not revoked."""

    role: Role
    keyring: Keyring
    metrics: AgentMetrics
    warnings: ThrottledLog

    async def admit(self, context: Context) -> str:
        """Returns the caller's name, or ends the call."""
        try:
            name, role = self.keyring.caller(context)
        except RevokedKeyError as error:
            await self.refuse(context, "revoked", str(error))
        if role is not self.role:
            rule, _ = _WORDING[self.role]
            await self.refuse(context, "role", f"{name} has the role {role}; {rule}")
        return name

    async def refuse(self, context: Context, reason: str, problem: str) -> NoReturn:
        _, subject = _WORDING[self.role]
        self.metrics.callers_refused.labels(reason).inc()
        self.warnings.warn(subject.format(reason=reason), problem)
        await context.abort(_STATUS[reason], problem)
