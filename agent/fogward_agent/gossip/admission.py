"""Decides who may call a service on the gossip port."""

from dataclasses import dataclass
from typing import NoReturn

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError
from fogward_proto.rpc.server import ServerCall
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.runtime.logs import ThrottledLog

_STATUS = {
    "role": Status.PERMISSION_DENIED,
    "revoked": Status.PERMISSION_DENIED,
    "basis": Status.FAILED_PRECONDITION,
    "size": Status.RESOURCE_EXHAUSTED,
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

    def admit(self, call: ServerCall) -> str:
        """Returns the caller's name, or ends the call."""
        try:
            name, role = self.keyring.caller(call.certificate)
        except RevokedKeyError as error:
            self.refuse("revoked", str(error))
        if role is not self.role:
            rule, _ = _WORDING[self.role]
            self.refuse("role", f"{name} has the role {role}; {rule}")
        return name

    def refuse(self, reason: str, problem: str) -> NoReturn:
        _, subject = _WORDING[self.role]
        self.metrics.callers_refused.labels(reason).inc()
        self.warnings.warn(subject.format(reason=reason), problem)
        raise RpcError(_STATUS[reason], problem)
