"""Assembles this node's part in gossip."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from random import SystemRandom

import numpy as np

from fogward_agent.config.settings import Settings
from fogward_agent.gossip.caller import GossipCaller
from fogward_agent.gossip.indicators import FleetIndicators
from fogward_agent.gossip.member_saver import MemberSaver
from fogward_agent.gossip.seeds import SeedResolver
from fogward_agent.gossip.server import GossipService
from fogward_agent.gossip.summary_receiver import SummaryReceiver
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.site.host_names import literal_address
from fogward_core.arrays import Ints
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Gossiper
from fogward_core.federation.gossip.membership import Liveness, Membership
from fogward_core.node import Node
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.key_service import KeyService
from fogward_proto.rpc.tls import serving_securely
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)


class _SystemDraws(SystemRandom):
    """Random draws without `numpy.random`, which takes 2.5 MB."""

    def integers(self, count: int) -> int:
        return self.randrange(count)

    def permutation(self, count: int) -> Ints:
        return np.array(self.sample(range(count), count), np.int64)


class GossipComponent:
    """The gossip service, the caller and the list of members, wired to one node.

    `listening` and `calling` start separately, so a node whose port is taken still calls its peers.
    """

    def __init__(
        self,
        node: Node,
        keyring: Keyring,
        indicators: FleetIndicators,
        settings: Settings,
        metrics: AgentMetrics,
    ) -> None:
        self.listen = settings.gossip_endpoint
        self._keyring = keyring
        self.membership = Membership(node.name, settings.gossip_interval)
        self.seeds = SeedResolver(settings.peers, self.membership)
        self.member_saver = MemberSaver(self.membership, settings.state_dir, metrics)
        random, now = _SystemDraws(), time.monotonic()
        self.gossiper = gossiper = Gossiper(node.basis, node.ledger, self.membership, random, now)
        receiver = SummaryReceiver(gossiper, keyring, metrics)
        shared = receiver, indicators, self.member_saver.sightings, keyring, metrics
        own = settings.gossip_address or _announced(self.listen)
        self._service = GossipService(gossiper, *shared)
        self._caller = GossipCaller(gossiper, own, self.seeds, *shared)
        for state in Liveness:
            metrics.members.labels(state).set_function(partial(self._count, state))
        keyring.listeners.append(lambda: self.member_saver.mark_revoked(keyring.revocations))
        self.member_saver.mark_revoked(keyring.revocations)

    @asynccontextmanager
    async def listening(self, control: object) -> AsyncIterator[None]:
        """Answers peers under mutual TLS, with the service `control` on the same port."""
        keyring = self._keyring
        services = {"Gossip": self._service, "Keys": KeyService(keyring), "Control": control}
        async with AsyncExitStack() as stack:
            try:
                server = serving_securely(lambda: keyring.identity, self.listen, services)
                await stack.enter_async_context(server)
            except InputError as error:
                raise InputError(f"gossip_listen: {error}") from None
            log.info("gossiping on %s", self.listen)
            yield

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        loops = self.seeds.follow, self._caller.run, self._caller.spread_news
        async with self.member_saver.running(), background(*(loop() for loop in loops)):
            yield

    def not_sharing(self) -> list[str]:
        """Returns the live peers with which no summaries pass, as when only one is upgraded."""
        now = time.monotonic()
        return sorted(
            each.name
            for each in self.membership.members.values()
            if each.refusal and not each.revoked
            if self.membership.state(each, now) is Liveness.ALIVE
        )

    def _count(self, state: Liveness) -> int:
        now, members = time.monotonic(), list(self.membership.members.values())
        return sum(self.membership.state(each, now) is state for each in members)


def _announced(listen: Endpoint) -> Endpoint:
    everywhere = (address := literal_address(listen.host)) and address.is_unspecified
    return listen._replace(host="") if everywhere else listen
