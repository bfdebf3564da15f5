"""Answers members and operators."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError

from fogward_aggregator.clients import Seat
from fogward_aggregator.coordinator import Chair
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_REASON_LENGTH
from fogward_proto.fedavg.client import Member
from fogward_proto.fedavg.stream import MEMBER_ROLES, PROTOCOL, SILENCE_SECONDS, until_one_ends
from fogward_proto.pki.identity import Holder, Role
from fogward_proto.rpc.tls import caller_certificate
from fogward_proto.v1 import aggregation_pb2 as wire
from fogward_proto.v1 import aggregation_pb2_grpc as rpc

log = logging.getLogger(__name__)

_Context = grpc.aio.ServicerContext[Any, Any]
_Status = grpc.StatusCode


class AggregationService(rpc.AggregationServicer):
    def __init__(self, chair: Chair, parent: Member | None) -> None:
        self._chair = chair
        self._parent = parent

    async def Attend(  # type: ignore[override]  # the stubs overlook `context.write`
        self, request_iterator: AsyncIterator[wire.FromMember], context: _Context
    ) -> None:
        why = "it hung up"
        try:
            # Read before any refusal, which would be lost on a caller that is still writing.
            first = await _read(context) or wire.FromMember()
        except InputError as error:
            await self._refuse(context, _Status.INVALID_ARGUMENT, f"no greeting came: {error}")
        seat = await self._admit(first.greeting, context)
        try:
            await until_one_ends(
                self._listen(seat, context), _speak(seat, context), _await_eviction(seat)
            )
        except InputError as error:
            why = str(error)
        finally:
            self._chair.unseat(seat, why)
        context.set_code(_Status.ABORTED)
        context.set_details(why)

    async def Describe(
        self, request: wire.DescribeRequest, context: _Context
    ) -> wire.AggregatorState:
        await self._admit_operator(context)
        return self._state()

    async def Revert(self, request: wire.RevertRequest, context: _Context) -> wire.AggregatorState:
        chair, operator = self._chair, await self._admit_operator(context)
        try:
            chair.rounds.roll_back(chair.store.read(request.model))
        except InputError as error:
            await context.abort(_Status.INVALID_ARGUMENT, str(error))
        log.warning("%s rolled the model back to %d", operator, request.model)
        chair.publish()
        return self._state()

    async def _admit(self, greeting: wire.Greeting, context: _Context) -> Seat:
        chair = self._chair
        name, role = await self._caller(context)
        if role not in MEMBER_ROLES or name == chair.keyring.identity.name:
            problem = f"the {role} {name} cannot be a member; only nodes and other aggregators can"
            await self._refuse(context, _Status.PERMISSION_DENIED, problem)
        if greeting.protocol != PROTOCOL:
            problem = f"{name} speaks protocol {greeting.protocol}, and the aggregator {PROTOCOL}"
            await self._refuse(context, _Status.FAILED_PRECONDITION, f"{problem}: upgrade one")
        if greeting.masked_only and not chair.secure:
            problem = f"{name} sends only masked updates: run the aggregator with --secure"
            await self._refuse(context, _Status.FAILED_PRECONDITION, problem)
        if greeting.revocations:
            try:
                await chair.keyring.take(greeting.revocations)
            except InputError as error:
                chair.warn("ignoring a member's revocation list", f"{name}: {error}")
            await self._caller(context)
        seat = Seat(caller_certificate(context))
        try:
            chair.seat(seat, greeting.basis)
        except InputError as error:
            await self._refuse(context, _Status.FAILED_PRECONDITION, f"{name}: {error}")
        chair.metrics.callers.labels("admitted").inc()
        return seat

    async def _admit_operator(self, context: _Context) -> str:
        name, role = holder = await self._caller(context)
        if role is not Role.OPERATOR and holder != self._chair.keyring.identity.holder:
            problem = f"{name} has the role {role}; only operators give commands"
            await self._refuse(context, _Status.PERMISSION_DENIED, problem)
        return name

    async def _caller(self, context: _Context) -> Holder:
        try:
            return self._chair.keyring.caller(context)
        except InputError as error:
            await self._refuse(context, _Status.PERMISSION_DENIED, str(error))

    async def _refuse(self, context: _Context, status: _Status, problem: str) -> NoReturn:
        self._chair.metrics.callers.labels("refused").inc()
        self._chair.warn("turned a caller away", problem)
        await context.abort(status, problem[:MAX_REASON_LENGTH])

    async def _listen(self, seat: Seat, context: _Context) -> None:
        while (message := await _read(context)) is not None:
            self._chair.hear(seat, message)

    def _state(self) -> wire.AggregatorState:
        chair, rounds, parent = self._chair, self._chair.rounds, self._parent
        state = wire.AggregatorState(
            name=chair.keyring.identity.name,
            basis=rounds.basis,
            rule="masked mean" if chair.secure else rounds.terms.rule,
            quorum=rounds.terms.quorum,
            round=rounds.number,
            state=rounds.state,
            outcome=rounds.outcome,
            era=rounds.era,
            parent=f"{parent.aggregator}: {parent.problem or 'linked'}" if parent else "",
        )
        for name, (trust, why, _) in sorted(rounds.members.items()):
            role, awaited = chair.hall.seats[name].role, name in chair.awaited
            state.members.add(name=name, role=role, trust=trust, why=why, awaited=awaited)
        for kept in chair.store.kept:
            state.kept.add(**kept.model_dump(exclude={"sha256"}))
        return state


async def _read(context: _Context) -> wire.FromMember | None:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            message = await context.read()
    except TimeoutError:
        raise InputError(f"the member has been silent for {SILENCE_SECONDS:g} s") from None
    except DecodeError:
        raise InputError("the member's message is not of this protocol") from None
    return message if isinstance(message, wire.FromMember) else None


async def _speak(seat: Seat, context: _Context) -> None:
    with suppress(grpc.aio.InternalError):  # which is how a write learns that the member is gone
        while True:
            await context.write(await seat.next_message())


async def _await_eviction(seat: Seat) -> None:
    raise InputError(await seat.eviction)
