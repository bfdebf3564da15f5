"""The calling side of gossip."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message

from fogward_agent.gossip.indicator_swap import swap_indicators
from fogward_agent.gossip.indicators import FleetIndicators
from fogward_agent.gossip.seeds import SeedResolver
from fogward_agent.gossip.sightings import Sightings
from fogward_agent.gossip.summary_receiver import SummaryReceiver
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Exchange, Gossiper
from fogward_core.federation.gossip.membership import GossipTarget
from fogward_core.federation.gossip.news import news_calls
from fogward_core.federation.gossip.schedule import MESSAGE_TIMEOUT
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.client import Channel
from fogward_proto.rpc.gossip_messages import WIRE_VERSION, offer_fields, read_offer
from fogward_proto.rpc.key_service import fleet_channel
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import node_at
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire

MAX_PROBLEM_LENGTH = 300
NEWS_PAUSE_SECONDS = 1.0  # between two pushes, so that a run of news goes together

_OTHER_WIRE = Status.FAILED_PRECONDITION, Status.UNIMPLEMENTED


@dataclass
class GossipCaller:
    """Calls peers when the core's schedule says so, and runs an exchange with each.

    If `own` has no host, peers take the address from which the call comes.
    """

    gossiper: Gossiper
    own: Endpoint
    seeds: SeedResolver
    receiver: SummaryReceiver
    indicators: FleetIndicators
    sightings: Sightings
    keyring: Keyring
    metrics: AgentMetrics

    def __post_init__(self) -> None:
        self._membership = self.gossiper.membership
        self._warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)

    async def run(self) -> None:
        turns = self.gossiper.call_schedule
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(turns.wake_at - time.monotonic())
                for call in turns.due(time.monotonic()):
                    group.create_task(self._call_in_turn(call))

    async def spread_news(self) -> None:
        """Calls a few peers as soon as this node has a new indicator, and they do the same."""
        async with asyncio.TaskGroup() as group:
            while await self.indicators.news.wait():
                self.indicators.news.clear()
                for calls in news_calls(self._membership, time.monotonic()):
                    group.create_task(self._tell_one_of(calls))
                await asyncio.sleep(NEWS_PAUSE_SECONDS)

    async def _tell_one_of(self, calls: list[GossipTarget]) -> None:
        for call in calls:
            if await self._call(call):
                return

    async def _call_in_turn(self, call: GossipTarget) -> None:
        await self._call(call)
        self.gossiper.call_schedule.ended(call)

    async def _call(self, call: GossipTarget) -> bool:
        """Returns whether the peer answered, and carries indicators."""
        name, endpoint = call.name, Endpoint.parse(call.address)
        try:
            name = name or await node_at(endpoint, self.keyring.identity, MESSAGE_TIMEOUT)
            if name == self._membership.name:
                self._membership.reached(name, call.address, None, time.monotonic())
            else:
                carries_indicators = await self._exchange(name, endpoint)
                self.metrics.exchanges.labels("ok").inc()
                return carries_indicators
        except InputError as error:
            self._failed(call, str(error))
        except RpcError as error:
            problem = str(error)[:MAX_PROBLEM_LENGTH]
            if name and error.status in _OTHER_WIRE:
                self._membership.reached(name, call.address, problem, time.monotonic())
                self._warn(call, problem)
            else:
                self._failed(call, problem)
        return False

    async def _exchange(self, name: str, endpoint: Endpoint) -> bool:
        fingerprint = b""  # a version that knows no indicators sends none
        exchange, keyring = Exchange(self.gossiper, str(endpoint)), self.keyring
        async with fleet_channel(keyring, endpoint, KeyHolder(name, Role.NODE)) as channel:
            demanded = keyring.revocations.first_good(name)
            while offer := exchange.request(time.monotonic()):
                request = wire.SwapRequest(
                    wire_version=WIRE_VERSION,
                    host=self.own.host,
                    port=self.own.port,
                    follow_up=not exchange.opening,
                    **offer_fields(offer),
                )
                reply = await self._send(channel, "Gossip.Swap", request)
                if keyring.revocations.first_good(name) != demanded:
                    raise InputError("a key of its was revoked during the exchange")
                self.sightings.note(name, "callee", endpoint.host, time.monotonic())
                theirs = read_offer(reply, endpoint.is_loopback)
                if refusal := self.gossiper.new_refusal(name, theirs):
                    self._warnings.warn(f"no summaries pass between here and {name}", refusal)
                lacking = exchange.hear(name, theirs, reply.more, time.monotonic())
                fingerprint = reply.indicators
                if not request.follow_up and fingerprint not in (
                    b"",
                    self.indicators.table.fingerprint(),
                ):
                    send = partial(self._send, channel, "Gossip.SwapIndicators")
                    await swap_indicators(self.indicators, send, name)
                await self.receiver.accept(reply.sealed, name)
                if lacking:
                    push = wire.PushRequest(sealed=[each.sealed for each in lacking])
                    await self._send(channel, "Gossip.Push", push)
        return bool(fingerprint)

    async def _send(self, channel: Channel, method: str, request: Message) -> Any:
        self.metrics.gossip_bytes.inc(request.ByteSize())
        return await channel.call(method, request, MESSAGE_TIMEOUT)

    def _failed(self, call: GossipTarget, problem: str) -> None:
        if self.keyring.identity.certificate in self.keyring.revocations:
            problem = f"this node's own key is revoked; {problem}"
        if call.name:
            self._membership.failed(call.name, problem, time.monotonic())
        else:
            self.seeds.problems[call.address] = problem
        self._warn(call, problem)

    def _warn(self, call: GossipTarget, problem: str) -> None:
        self.metrics.exchanges.labels("failed").inc()
        member, who = self._membership.members.get(call.name or ""), call.name or "a seed"
        if member and member.seeded_at == call.address:
            self._warnings.warn(f"no exchange with {who} at {call.address}", problem)
        else:  # peers and DNS can name any number of addresses, so these share one subject
            self._warnings.warn("a call failed", f"{who} at {call.address}: {problem}")
