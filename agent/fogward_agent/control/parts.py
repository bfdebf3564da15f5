"""What a handler of the control service has to work with."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fogward_agent.config.settings import Settings
from fogward_agent.guard import Guard
from fogward_agent.history.entries import Entry, Selection
from fogward_agent.learning.deployer import Deployer
from fogward_agent.notify.events import EventJson
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.site.sides import is_private
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import parse_network
from fogward_core.base.macs import is_mac
from fogward_core.detectors.protocols import Influence
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.sanctions import ActiveSanction
from fogward_proto.pki.keyring import Keyring
from fogward_proto.v1 import control_pb2 as wire

if TYPE_CHECKING:
    from fogward_agent.blocklists.state import ListState
    from fogward_agent.gossip.component import GossipComponent
    from fogward_agent.gossip.indicators import FleetIndicators

MAX_ORDER_DAYS = 3650


@dataclass(frozen=True, slots=True)
class AgentParts:
    """The components of the running agent, which every handler is given. It is a `NodeView`."""

    guard: Guard
    deployer: Deployer
    sources: Sequence[Source]
    gossip: "GossipComponent | None"
    keyring: Keyring | None
    settings: Settings
    metrics: AgentMetrics
    indicators: "FleetIndicators | None" = None  # None without keys
    blocklists: Sequence["ListState"] = ()

    @property
    def node(self) -> Node:
        return self.guard.node

    @property
    def mode(self) -> str:
        return self.guard.mode

    @property
    def firewall_problem(self) -> str | None:
        return self.guard.firewall_problem

    def now(self) -> float:
        return time.monotonic()

    def date(self) -> float:
        return time.time()

    def sanctions(self) -> list[ActiveSanction]:
        return self.node.responder.standing(self.now())

    async def dropped(self) -> Mapping[str, int]:
        return await self.guard.dropped()

    async def find_history(self, selection: Selection) -> list[Entry]:
        return await self.guard.history.find(selection)

    def can_undo(self, order: int) -> bool:
        return self.guard.orders.can_undo(order)

    def name_prior(self, prior: Influence) -> Influence:
        if fingerprint := self.deployer.active.detector_from:
            return prior._replace(kind="model", source=fingerprint)
        return prior._replace(source=self.settings.prior)


def order_reply(agent: AgentParts, events: Sequence[EventJson] = ()) -> wire.OrderReply:
    """The usual reply to an order: the sanctions that it changed, and the firewall's state."""
    return wire.OrderReply(
        node=agent.node.name,
        mode=agent.guard.mode,
        firewall_problem=agent.guard.firewall_problem,
        events=[wire.Event(**event) for event in events],
    )


def require_public_host(agent: AgentParts, host: str) -> None:
    """Refuses a host that an order to the whole fleet cannot mean."""
    if is_mac(host):
        return
    suspect = identify(host, agent.node.site)
    if suspect.local or is_private(parse_network(host)):
        raise InputError(
            f"{suspect.host} is a local or private address, which may be another host at "
            "each site: give its MAC, or name it with --node instead of --fleet"
        )


def seconds_of(request: wire.AllowRequest | wire.ExpectRequest, verb: str) -> float | None:
    """For how long an order holds, or None if it holds for good."""
    if not request.HasField("seconds"):
        return None
    if not 1 <= request.seconds <= MAX_ORDER_DAYS * 86_400:
        raise InputError(f"{verb} from 1 s to {MAX_ORDER_DAYS} days, or for good")
    return request.seconds


def date_of(moment: wire.Moment, now: float, otherwise: float) -> float:
    if moment.HasField("seconds_ago"):
        return now - moment.seconds_ago
    return moment.date if moment.HasField("date") else otherwise
