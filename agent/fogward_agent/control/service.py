"""Admits a caller, checks its request, and hands it to the guard."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from typing import cast, get_args

import grpc
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.text_format import MessageToString

from fogward_agent.control.admission import Admit, Context
from fogward_agent.control.handlers.label import Corrector
from fogward_agent.control.handlers.model import receive_model, report_model
from fogward_agent.control.handlers.rollback import list_checkpoints, roll_back
from fogward_agent.control.handlers.status import Reports
from fogward_agent.guard import Guard
from fogward_agent.learning.deployer import Deployer
from fogward_agent.notify.events import Entry
from fogward_agent.store.mode_file import Mode
from fogward_core.base.addresses import PRIVATE_RANGES, parse_network
from fogward_core.base.macs import is_mac
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.hosts import identify
from fogward_core.devices.site import covers
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire
from fogward_proto.v1 import control_pb2_grpc as rpc

log = logging.getLogger(__name__)

LONGEST_TEXT = 200
LONGEST_ALLOWANCE_DAYS = 3650


class ControlService(rpc.ControlServicer):
    def __init__(
        self, guard: Guard, reports: Reports, corrector: Corrector, deployer: Deployer, admit: Admit
    ) -> None:
        self._guard = guard
        self._reports = reports
        self._corrector = corrector
        self._deployer = deployer
        self._admit = admit

    async def Status(self, request: wire.Question, context: Context) -> wire.StatusReply:
        async with self._serving(request, context):
            return self._reports.status()

    async def Sanctions(self, request: wire.Question, context: Context) -> wire.SanctionsReply:
        async with self._serving(request, context):
            return await self._reports.sanctions()

    async def Allowlist(self, request: wire.Question, context: Context) -> wire.AllowlistReply:
        async with self._serving(request, context):
            return self._reports.allowlist()

    async def Peers(self, request: wire.Question, context: Context) -> wire.PeersReply:
        async with self._serving(request, context):
            return self._reports.peers()

    async def Explain(self, request: wire.HostRequest, context: Context) -> wire.ExplainReply:
        async with self._serving(request, context):
            return await self._reports.explain(request.host)

    async def Corrections(self, request: wire.Question, context: Context) -> wire.CorrectionsReply:
        async with self._serving(request, context):
            return self._corrector.report()

    async def Checkpoints(self, request: wire.Question, context: Context) -> wire.CheckpointsReply:
        async with self._serving(request, context):
            return list_checkpoints(self._guard)

    async def Model(self, request: wire.Question, context: Context) -> wire.ModelReply:
        async with self._serving(request, context):
            return report_model(self._deployer)

    async def Block(self, request: wire.BlockRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="block"):
            if request.fleet:
                self._require_same_everywhere(request.host)
            why = request.reason or "blocked by the operator"
            reply = await self._reply(self._guard.block(request.host, request.seconds, why))
            site = self._guard.node.site
            binding = site.bindings.get(identify(request.host, site).address)
            if binding and not reply.events[0].mac and site.bindings.is_shared(binding.mac):
                reply.shared_mac = binding.mac
            return reply

    async def Release(self, request: wire.HostRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="release"):
            return await self._reply(self._guard.release(request.host))

    async def Allow(self, request: wire.AllowRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="allow"):
            seconds = request.seconds if request.HasField("seconds") else None
            if seconds is not None and not 1 <= seconds <= LONGEST_ALLOWANCE_DAYS * 86_400:
                raise InputError(f"allow from 1 s to {LONGEST_ALLOWANCE_DAYS} days, or for good")
            allowance = Allowance(request.network, seconds, request.note)
            return await self._reply(self._guard.allow(allowance))

    async def Disallow(self, request: wire.DisallowRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="disallow"):
            return await self._reply(self._guard.disallow(request.network))

    async def SetMode(self, request: wire.ModeRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="set"):
            if request.mode not in get_args(Mode):
                raise InputError(f"the mode is observe or enforce, not {request.mode!r}")
            return await self._reply(self._guard.set_mode(cast(Mode, request.mode)))

    async def Quiet(self, request: wire.QuietRequest, context: Context) -> wire.OrderReply:
        async with self._serving(request, context, order="quiet"):
            return await self._reply(self._guard.declare_quiet(request.seconds))

    async def Label(self, request: wire.LabelRequest, context: Context) -> wire.LessonReply:
        order = "label as attack" if request.attack else "label as benign"
        async with self._serving(request, context, order):
            if request.fleet:
                self._require_same_everywhere(request.host)
            return await asyncio.shield(self._corrector.label(request))

    async def ReleaseFalsePositive(
        self, request: wire.FalsePositiveRequest, context: Context
    ) -> wire.LessonReply:
        async with self._serving(request, context, order="release as a false positive"):
            if request.fleet and not is_mac(request.host):
                self._require_same_everywhere(request.host)
            return await asyncio.shield(self._corrector.release(request.host))

    async def Share(self, request: wire.ShareRequest, context: Context) -> wire.CorrectionsReply:
        # The request is too long for the log.
        async with self._serving(wire.Question(), context, order="share the corrections"):
            return await asyncio.shield(self._corrector.share(request.sealed))

    async def Rollback(self, request: wire.RollbackRequest, context: Context) -> wire.RollbackReply:
        async with self._serving(request, context, order="roll back"):
            return await asyncio.shield(roll_back(self._guard, self._corrector, request))

    async def DeployModel(
        self, request_iterator: AsyncIterator[wire.ModelPiece], context: Context
    ) -> wire.ModelReply:
        async with self._serving(wire.Question(), context, order="deploy a model"):
            await asyncio.shield(self._deployer.deploy(await receive_model(request_iterator)))
            return report_model(self._deployer)

    async def UndoModel(self, request: wire.Question, context: Context) -> wire.ModelReply:
        async with self._serving(request, context, order="undo the change of model"):
            await asyncio.shield(self._deployer.undo())
            return report_model(self._deployer)

    async def ResetModel(self, request: wire.Question, context: Context) -> wire.ModelReply:
        async with self._serving(request, context, order="run the model of the settings"):
            await asyncio.shield(self._deployer.reset())
            return report_model(self._deployer)

    @asynccontextmanager
    async def _serving(
        self, request: Message, context: Context, order: str | None = None
    ) -> AsyncIterator[None]:
        who = await self._admit(context)
        try:
            for field, value in request.ListFields():
                if isinstance(value, str) and len(value) > LONGEST_TEXT:
                    raise InputError(f"the {field.name} is over {LONGEST_TEXT} characters long")
            if order:
                terms = MessageToString(request, as_one_line=True, as_utf8=False)
                log.info("%s orders: %s %s", who, order, terms)
            yield
        except InputError as error:
            if order:
                log.info("told %s: %a", who, str(error))
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    async def _reply(self, order: Awaitable[Sequence[Entry] | None]) -> wire.OrderReply:
        events = await asyncio.shield(order)  # a caller that hangs up must not leave it half done
        return wire.OrderReply(
            node=self._guard.node.name,
            mode=self._guard.mode,
            firewall_problem=self._guard.firewall_problem,
            events=[ParseDict(event, wire.Event()) for event in events or ()],
        )

    def _require_same_everywhere(self, host: str) -> None:
        suspect = identify(host, self._guard.node.site)
        if suspect.local or any(covers(each, parse_network(host)) for each in PRIVATE_RANGES):
            raise InputError(
                f"{suspect.host} is a local or private address, which may be another host at "
                "each site: name it with --node instead of --fleet"
            )
