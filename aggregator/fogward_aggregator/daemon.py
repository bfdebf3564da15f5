"""Puts an aggregator together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fogward_aggregator.coordinator import Chair, Warn
from fogward_aggregator.metrics import Metrics
from fogward_aggregator.service import AggregationService
from fogward_aggregator.store import Store
from fogward_aggregator.uplink import Uplink
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, AggregationRule
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import MAX_MEMBERS, FedAvgRounds, RoundPolicy
from fogward_core.models.priors import read_prior
from fogward_proto.fedavg.client import Member
from fogward_proto.fedavg.masking import FEWEST_PARTICIPANTS
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import MAX_LIST_BYTES
from fogward_proto.rpc.tls import MOST_CALLS, secure_server
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.tasks import background
from fogward_proto.v1.aggregation_pb2_grpc import add_AggregationServicer_to_server

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Options:
    keys: Path
    state_dir: Path
    detector: str
    prior: str
    listen: Endpoint
    parent: tuple[str, Endpoint] | None
    secure: bool
    rule: AggregationRule | None
    quorum: int | None
    deadline: float
    interval: float

    def terms(self) -> RoundPolicy:
        if not self.secure:
            rule, quorum = self.rule or DEFAULT_RULE, self.quorum or RoundPolicy().quorum
            return RoundPolicy(rule, quorum, self.deadline, self.interval)
        if self.rule not in (None, AggregationRule.MEAN):
            raise InputError(
                f"--rule {self.rule} needs each member's update, which --secure hides: "
                "drop one of the two"
            )
        if (quorum := self.quorum or FEWEST_PARTICIPANTS) < FEWEST_PARTICIPANTS:
            raise InputError(f"--secure needs a --quorum of at least {FEWEST_PARTICIPANTS}")
        return RoundPolicy(AggregationRule.MEAN, quorum, self.deadline, self.interval)


class Aggregator:
    def __init__(self, options: Options, warn: Warn) -> None:
        rounds = FedAvgRounds(
            options.detector, DIMENSION, read_prior(options.prior), options.terms()
        )
        keyring = Keyring(options.keys, options.state_dir)
        name, role = keyring.identity.holder
        if role is not Role.AGGREGATOR:
            raise InputError(
                f"{options.keys} has the role {role}, not aggregator: "
                "`fogward init --aggregator NAME` makes such a key"
            )
        if options.parent and options.parent[0] == name:
            raise InputError(f"--parent names {name} itself")
        self.metrics = metrics = Metrics(name, options.detector)
        metrics.round.set_function(lambda: rounds.number)
        metrics.members.set_function(lambda: len(rounds.members))
        metrics.settled.set_function(lambda: rounds.settled and not rounds.current)
        metrics.key_expiry.set_function(
            lambda: keyring.identity.certificate.not_valid_after_utc.timestamp()
        )
        store = Store(options.state_dir, keyring.fleet, rounds)
        self._chair = chair = Chair(rounds, store, keyring, metrics, warn, options.secure)
        self._parent = options.parent and Member(
            Uplink(chair), keyring, options.parent, metrics.upward, warn
        )
        self._listen = options.listen
        self._transition: str | None = "starting"

    def why_not_ready(self) -> str | None:
        return self._transition or self._chair.store_problem

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The state folder must be this process's by now."""
        chair, keyring = self._chair, self._chair.keyring
        chair.store.resume()
        chair.heed_keyring()
        keyring.listeners.append(chair.heed_keyring)
        server = secure_server(
            keyring.identity,
            self._listen,
            lambda: keyring.identity,
            most_calls=MAX_MEMBERS + MOST_CALLS,  # every member holds one open
            message_bytes=MAX_LIST_BYTES + 1024,  # the longest greeting outweighs any update
        )
        add_AggregationServicer_to_server(AggregationService(chair, self._parent), server)
        await server.start()
        name, rounds = keyring.identity.name, chair.rounds
        log.info(
            "%s serves %s on %s after round %d", name, rounds.basis, self._listen, rounds.number
        )
        upward = [self._parent.run()] if self._parent else []
        try:
            async with background(keyring.watch(), chair.run(), *upward):
                self._transition = None
                yield
                self._transition = "stopping"
        finally:
            await server.stop(grace=None)
        log.info("%s has stopped", name)
