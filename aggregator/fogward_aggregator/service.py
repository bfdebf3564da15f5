"""The aggregator's gRPC service."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakSet

import grpc
from google.protobuf.message import DecodeError

from fogward_aggregator.coordinator import RoundCoordinator
from fogward_aggregator.members import ConnectedMember
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_REASON_LENGTH
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.fedavg.stream import MEMBER_ROLES, PROTOCOL, SILENCE_TIMEOUT, until_one_ends
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.pki.keyring import caller_certificate
from fogward_proto.v1 import aggregation_pb2 as wire
from fogward_proto.v1 import aggregation_pb2_grpc as rpc

log = logging.getLogger(__name__)

CLOSE_TIMEOUT = 1.0

_Context = grpc.aio.ServicerContext[Any, Any]
_Status = grpc.StatusCode


class AggregationService(rpc.AggregationServicer):
    """Serves the members' streams and the operators' commands, after checking each caller's key."""

    def __init__(self, coordinator: RoundCoordinator, parent: AggregatorClient | None) -> None:
        self._coordinator = coordinator
        self._parent = parent
        self._streams: WeakSet[asyncio.Task[Any]] = WeakSet()

    async def wait_closed(self) -> None:
        """Waits for the streams of a stopped server, as gRPC logs an error for each at the exit."""
        if self._streams:
            await asyncio.wait(self._streams, timeout=CLOSE_TIMEOUT)

    async def Attend(  # type: ignore[override]  # the stubs overlook `context.write`
        self, request_iterator: AsyncIterator[wire.FromMember], context: _Context
    ) -> None:
        if task := asyncio.current_task():
            self._streams.add(task)
        why = "it hung up"
        try:
            # Read before any refusal, which would be lost on a caller that is still writing.
            first = await _read(context) or wire.FromMember()
        except InputError as error:
            await self._refuse(context, _Status.INVALID_ARGUMENT, f"no greeting came: {error}")
        member = await self._admit(first.greeting, context)
        try:
            await until_one_ends(
                self._read_messages(member, context),
                _write_messages(member, context),
                _await_eviction(member),
            )
        except InputError as error:
            why = str(error)
        finally:
            self._coordinator.remove_member(member, why)
        context.set_code(_Status.ABORTED)
        context.set_details(why)

    async def Describe(
        self, request: wire.DescribeRequest, context: _Context
    ) -> wire.AggregatorState:
        await self._admit_operator(context)
        return self._state()

    async def Revert(self, request: wire.RevertRequest, context: _Context) -> wire.AggregatorState:
        coordinator, operator = self._coordinator, await self._admit_operator(context)
        try:
            coordinator.rounds.roll_back(coordinator.store.read(request.model))
        except InputError as error:
            await context.abort(_Status.INVALID_ARGUMENT, str(error))
        log.warning("%s rolled the model back to %d", operator, request.model)
        coordinator.publish()
        return self._state()

    async def _admit(self, greeting: wire.Greeting, context: _Context) -> ConnectedMember:
        coordinator = self._coordinator
        name, role = await self._caller(context)
        if role not in MEMBER_ROLES or name == coordinator.keyring.identity.name:
            problem = f"the {role} {name} cannot be a member; only nodes and other aggregators can"
            await self._refuse(context, _Status.PERMISSION_DENIED, problem)
        if greeting.protocol != PROTOCOL:
            problem = f"{name} speaks protocol {greeting.protocol}, and the aggregator {PROTOCOL}"
            await self._refuse(context, _Status.FAILED_PRECONDITION, f"{problem}: upgrade one")
        if greeting.masked_only and not coordinator.secure:
            problem = f"{name} sends only masked updates: run the aggregator with --secure"
            await self._refuse(context, _Status.FAILED_PRECONDITION, problem)
        if greeting.revocations:
            try:
                await coordinator.keyring.take(greeting.revocations)
            except InputError as error:
                coordinator.warn("ignoring a member's revocation list", f"{name}: {error}")
            await self._caller(context)
        member = ConnectedMember(caller_certificate(context))
        try:
            coordinator.add_member(member, greeting.basis)
        except InputError as error:
            await self._refuse(context, _Status.FAILED_PRECONDITION, f"{name}: {error}")
        coordinator.metrics.callers.labels("admitted").inc()
        return member

    async def _admit_operator(self, context: _Context) -> str:
        name, role = holder = await self._caller(context)
        if role is not Role.OPERATOR and holder != self._coordinator.keyring.identity.holder:
            problem = f"{name} has the role {role}; only operators give commands"
            await self._refuse(context, _Status.PERMISSION_DENIED, problem)
        return name

    async def _caller(self, context: _Context) -> KeyHolder:
        try:
            return self._coordinator.keyring.caller(context)
        except InputError as error:
            await self._refuse(context, _Status.PERMISSION_DENIED, str(error))

    async def _refuse(self, context: _Context, status: _Status, problem: str) -> NoReturn:
        self._coordinator.metrics.callers.labels("refused").inc()
        self._coordinator.warn("turned a caller away", problem)
        await context.abort(status, problem[:MAX_REASON_LENGTH])

    async def _read_messages(self, member: ConnectedMember, context: _Context) -> None:
        while (message := await _read(context)) is not None:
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
            state.kept.add(**kept.model_dump(exclude={"sha256"}))
        return state


async def _read(context: _Context) -> wire.FromMember | None:
    try:
        async with asyncio.timeout(SILENCE_TIMEOUT):
            message = await context.read()
    except TimeoutError:
        raise InputError(f"the member has been silent for {SILENCE_TIMEOUT:g} s") from None
    except DecodeError:
        raise InputError("the member's message is not of this protocol") from None
    return message if isinstance(message, wire.FromMember) else None


async def _write_messages(member: ConnectedMember, context: _Context) -> None:
    with suppress(grpc.aio.InternalError):  # which is how a write learns that the member is gone
        while True:
            await context.write(await member.next_message())


async def _await_eviction(member: ConnectedMember) -> None:
    raise InputError(await member.eviction)
