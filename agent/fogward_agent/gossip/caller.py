"""Makes the calls that the core's `Turns` asks for."""

import asyncio
import logging
import time

import grpc

from fogward_agent.gossip.call_errors import in_plain_words
from fogward_agent.gossip.seeds import Seeds
from fogward_agent.gossip.sightings import Sightings
from fogward_agent.gossip.summary_receiver import Holdings
from fogward_agent.runtime.logs import Complaints
from fogward_agent.runtime.metrics import Metrics
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Exchange, Gossiper
from fogward_core.federation.gossip.membership import Call
from fogward_core.federation.gossip.schedule import DEADLINE_SECONDS
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.connection_probe import node_at
from fogward_proto.rpc.gossip_messages import WIRE_VERSION, offer_fields, read_offer
from fogward_proto.rpc.key_service import fleet_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire
from fogward_proto.v1 import gossip_pb2_grpc as rpc

LONGEST_PROBLEM = 300

_OTHER_WIRE = grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.UNIMPLEMENTED


class Rounds:
    """An `own` address with no host means the one from which a call comes."""

    def __init__(
        self,
        gossiper: Gossiper,
        own: Endpoint,
        seeds: Seeds,
        holdings: Holdings,
        sightings: Sightings,
        keyring: Keyring,
        metrics: Metrics,
    ) -> None:
        self._gossiper = gossiper
        self._membership = gossiper.membership
        self._own = own
        self._seeds = seeds
        self._holdings = holdings
        self._sightings = sightings
        self._keyring = keyring
        self._metrics = metrics
        self._complaints = Complaints(logging.getLogger(__name__), quiet_seconds=60)

    async def run(self) -> None:
        turns = self._gossiper.turns
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(turns.wake_at - time.monotonic())
                for call in turns.due(time.monotonic()):
                    group.create_task(self._call(call))

    async def _call(self, call: Call) -> None:
        name, endpoint = call.name, Endpoint.parse(call.address)
        try:
            name = name or await node_at(endpoint, self._keyring.identity, DEADLINE_SECONDS)
            if name == self._membership.name:
                self._membership.reached(name, call.address, None, time.monotonic())
            else:
                await self._exchange(name, endpoint)
                self._metrics.exchanges.labels("ok").inc()
        except InputError as error:
            self._failed(call, str(error))
        except grpc.aio.AioRpcError as error:
            details = (error.details() or error.code().name)[:LONGEST_PROBLEM]
            problem = in_plain_words(details, name or "", self._keyring.revocations)
            if name and error.code() in _OTHER_WIRE:
                self._membership.reached(name, call.address, problem, time.monotonic())
                self._complain(call, problem)
            else:
                self._failed(call, problem)
        self._gossiper.turns.ended(call)

    async def _exchange(self, name: str, endpoint: Endpoint) -> None:
        exchange, keyring = Exchange(self._gossiper, str(endpoint)), self._keyring
        # A kept channel would back off for minutes from a dead peer, and cling to its old address.
        async with fleet_channel(keyring, endpoint, KeyHolder(name, Role.NODE)) as channel:
            stub, demanded = rpc.GossipStub(channel), keyring.revocations.first_good(name)
            while offer := exchange.request(time.monotonic()):
                request = wire.SwapRequest(
                    wire_version=WIRE_VERSION,
                    host=self._own.host,
                    port=self._own.port,
                    follow_up=not exchange.opening,
                    **offer_fields(offer),
                )
                self._metrics.gossip_bytes.inc(request.ByteSize())
                reply = await stub.Swap(request, timeout=DEADLINE_SECONDS)
                if keyring.revocations.first_good(name) != demanded:
                    raise InputError("a key of its was revoked during the exchange")
                self._sightings.note(name, "callee", endpoint.host, time.monotonic())
                theirs = read_offer(reply, endpoint.is_loopback)
                lacking = exchange.hear(name, theirs, reply.more, time.monotonic())
                await self._holdings.accept(reply.sealed, name)
                if lacking:
                    push = wire.PushRequest(sealed=[each.sealed for each in lacking])
                    self._metrics.gossip_bytes.inc(push.ByteSize())
                    await stub.Push(push, timeout=DEADLINE_SECONDS)
        if refusal := self._gossiper.refusal(theirs):
            self._complaints.warn(f"no summaries pass between here and {name}", refusal)

    def _failed(self, call: Call, problem: str) -> None:
        if self._keyring.identity.certificate in self._keyring.revocations:
            problem = f"this node's own key is revoked; {problem}"
        if call.name:
            self._membership.failed(call.name, problem, time.monotonic())
        else:
            self._seeds.problems[call.address] = problem
        self._complain(call, problem)

    def _complain(self, call: Call, problem: str) -> None:
        self._metrics.exchanges.labels("failed").inc()
        member, who = self._membership.members.get(call.name or ""), call.name or "a seed"
        if member and member.seeded_at == call.address:
            self._complaints.warn(f"no exchange with {who} at {call.address}", problem)
        else:  # there is no end to what hearsay or DNS may name
            self._complaints.warn("a call failed", f"{who} at {call.address}: {problem}")
