"""The answering side of gossip."""

import logging
import time
from dataclasses import dataclass

from fogward_agent.gossip.admission import RoleAdmission
from fogward_agent.gossip.indicator_swap import answer_swap
from fogward_agent.gossip.indicators import FleetIndicators
from fogward_agent.gossip.sightings import Sightings
from fogward_agent.gossip.summary_receiver import SummaryReceiver
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Gossiper
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.gossip_messages import (
    WIRE_VERSION,
    callable_address,
    offer_fields,
    read_offer,
)
from fogward_proto.rpc.server import ServerCall
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire


@dataclass
class GossipService:
    """The gRPC service with which peers exchange summaries. It admits only the fleet's nodes."""

    gossiper: Gossiper
    receiver: SummaryReceiver
    indicators: FleetIndicators
    sightings: Sightings
    keyring: Keyring
    metrics: AgentMetrics

    def __post_init__(self) -> None:
        self._warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)
        self._admission = RoleAdmission(Role.NODE, self.keyring, self.metrics, self._warnings)

    async def Swap(self, request: wire.SwapRequest, call: ServerCall) -> wire.SwapReply:
        peer, gossiper, now = self._admission.admit(call), self.gossiper, time.monotonic()
        source = Endpoint(call.host, 0)
        self.sightings.note(peer, "caller", source.host, now)
        claimed = Endpoint(request.host or source.host, request.port)
        address = callable_address(str(claimed), source.is_loopback)
        if (version := request.wire_version or 1) != WIRE_VERSION:
            own = gossiper.membership.name
            problem = f"{peer} speaks version {version} of the wire, and {own} {WIRE_VERSION}"
            gossiper.membership.called_by(peer, address, problem, now)
            self._admission.refuse("basis", problem)
        try:
            theirs = read_offer(request, source.is_loopback)
        except InputError as error:
            self._admission.refuse("size", f"{peer}: {error}")
        if gossiper.refusal(theirs):
            self.metrics.callers_refused.labels("basis").inc()
        if refusal := gossiper.new_refusal(peer, theirs):
            self._warnings.warn(f"no summaries pass between here and {peer}", refusal)
        offer, parcel = gossiper.answer(peer, address, theirs, not request.follow_up, now)
        sealed = [each.sealed for each in parcel.summaries]
        reply = wire.SwapReply(sealed=sealed, more=parcel.more, **offer_fields(offer))
        reply.indicators = self.indicators.table.fingerprint()
        self.metrics.gossip_bytes.inc(reply.ByteSize())
        return reply

    async def Push(self, request: wire.PushRequest, call: ServerCall) -> wire.PushReply:
        peer = self._admission.admit(call)
        try:
            await self.receiver.accept(request.sealed, peer)
        except InputError as error:
            self._admission.refuse("size", f"{peer}: {error}")
        return wire.PushReply()

    async def SwapIndicators(
        self, request: wire.IndicatorSwap, call: ServerCall
    ) -> wire.IndicatorSwap:
        peer = self._admission.admit(call)
        try:
            reply = await answer_swap(self.indicators, request, peer)
        except InputError as error:
            self._admission.refuse("size", f"{peer}: {error}")
        self.metrics.gossip_bytes.inc(reply.ByteSize())
        return reply
