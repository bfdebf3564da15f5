"""The aggregator's gRPC service."""

import asyncio
import logging
from typing import NoReturn

from fogward_aggregator.coordinator import RoundCoordinator
from fogward_aggregator.members import ConnectedMember
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_REASON_LENGTH
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.fedavg.stream import MEMBER_ROLES, PROTOCOL, SILENCE_TIMEOUT, until_one_ends
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.rpc.server import ServerCall
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.v1 import aggregation_pb2 as wire

log = logging.getLogger(__name__)


class AggregationService:
    """Serves the members' streams and the operators' commands, after checking each caller's key."""

    def __init__(self, coordinator: RoundCoordinator, parent: AggregatorClient | None) -> None:
        self._coordinator = coordinator
        self._parent = parent

    async def Attend(self, _: object, call: ServerCall) -> None:
        why = "it hung up"
        try:
            # Read before any refusal, which would be lost on a caller that is still writing.
            first = await _read(call) or wire.FromMember()
        except InputError as error:
            self._refuse(Status.INVALID_ARGUMENT, f"no greeting came: {error}")
        member = await self._admit(first.greeting, call)
        try:
            await until_one_ends(
                self._read_messages(member, call),
                _write_messages(member, call),
                _await_eviction(member),
            )
        except InputError as error:
            why = str(error)
        finally:
            self._coordinator.remove_member(member, why)
        raise RpcError(Status.ABORTED, why)

    async def Describe(
        self, request: wire.DescribeRequest, call: ServerCall
    ) -> wire.AggregatorState:
        self._admit_operator(call)
        return self._state()

    async def Revert(self, request: wire.RevertRequest, call: ServerCall) -> wire.AggregatorState:
        coordinator, operator = self._coordinator, self._admit_operator(call)
        coordinator.rounds.roll_back(coordinator.store.read(request.model))
        log.warning("%s rolled the model back to %d", operator, request.model)
        coordinator.publish()
        return self._state()

    async def _admit(self, greeting: wire.Greeting, call: ServerCall) -> ConnectedMember:
        coordinator = self._coordinator
        name, role = self._caller(call)
        if role not in MEMBER_ROLES or name == coordinator.keyring.identity.name:
            problem = f"the {role} {name} cannot be a member; only nodes and other aggregators can"
            self._refuse(Status.PERMISSION_DENIED, problem)
        if greeting.protocol != PROTOCOL:
            problem = f"{name} speaks protocol {greeting.protocol}, and the aggregator {PROTOCOL}"
            self._refuse(Status.FAILED_PRECONDITION, f"{problem}: upgrade one")
        if greeting.masked_only and not coordinator.secure:
            problem = f"{name} sends only masked updates: run the aggregator with --secure"
            self._refuse(Status.FAILED_PRECONDITION, problem)
        if greeting.revocations:
            try:
                await coordinator.keyring.take(greeting.revocations)
            except InputError as error:
                coordinator.warn("ignoring a member's revocation list", f"{name}: {error}")
            self._caller(call)
        member = ConnectedMember(call.certificate)
        try:
            coordinator.add_member(member, greeting.basis)
        except InputError as error:
            self._refuse(Status.FAILED_PRECONDITION, f"{name}: {error}")
        coordinator.metrics.callers.labels("admitted").inc()
        return member

    def _admit_operator(self, call: ServerCall) -> str:
        name, role = holder = self._caller(call)
        if role is not Role.OPERATOR and holder != self._coordinator.keyring.identity.holder:
            problem = f"{name} has the role {role}; only operators give commands"
            self._refuse(Status.PERMISSION_DENIED, problem)
        return name

    def _caller(self, call: ServerCall) -> KeyHolder:
        try:
            return self._coordinator.keyring.caller(call.certificate)
        except InputError as error:
            self._refuse(Status.PERMISSION_DENIED, str(error))

    def _refuse(self, status: Status, problem: str) -> NoReturn:
        self._coordinator.metrics.callers.labels("refused").inc()
        self._coordinator.warn("turned a caller away", problem)
        raise RpcError(status, problem[:MAX_REASON_LENGTH])

    async def _read_messages(self, member: ConnectedMember, call: ServerCall) -> None:
        while (message := await _read(call)) is not None:
            self._coordinator.receive(member, message)

    def _state(self) -> wire.AggregatorState:
        coordinator, rounds, parent = self._coordinator, self._coordinator.rounds, self._parent
        state = wire.AggregatorState(
            name=coordinator.keyring.identity.name,
            basis=rounds.basis,
            rule=f"masked {rounds.rule.name}" if coordinator.secure else rounds.rule.name,
            quorum=rounds.terms.quorum,
            round=rounds.number,
            state=rounds.state,
            outcome=rounds.outcome,
            era=rounds.era,
            parent=f"{parent.aggregator}: {parent.problem or 'linked'}" if parent else "",
        )
        for name, (trust, why, _) in sorted(rounds.members.items()):
            role, awaited = coordinator.registry.members[name].role, name in coordinator.awaited
            state.members.add(name=name, role=role, trust=trust, why=why, awaited=awaited)
        for kept in coordinator.store.kept:
            state.kept.add(model=kept.model, round=kept.round, made=kept.made, samples=kept.samples)
        return state


async def _read(call: ServerCall) -> wire.FromMember | None:
    try:
        async with asyncio.timeout(SILENCE_TIMEOUT):
            message: wire.FromMember | None = await call.read()
    except TimeoutError:
        raise InputError(f"the member has been silent for {SILENCE_TIMEOUT:g} s") from None
    except RpcError as error:
        raise InputError(str(error)) from None
    return message


async def _write_messages(member: ConnectedMember, call: ServerCall) -> None:
    while True:
        await call.write(await member.next_message())


async def _await_eviction(member: ConnectedMember) -> None:
    raise InputError(await member.eviction)
