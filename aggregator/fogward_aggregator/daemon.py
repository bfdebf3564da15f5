"""An aggregator's options, and the assembly of its parts."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fogward_aggregator.coordinator import RoundCoordinator, TierLearner, Warn
from fogward_aggregator.metrics import AggregatorMetrics
from fogward_aggregator.service import AggregationService
from fogward_aggregator.store import AggregatorStore
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, AggregationRule
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import MAX_MEMBERS, FedAvgRounds, RoundPolicy
from fogward_core.models.priors import read_prior
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.fedavg.masking import MIN_PARTICIPANTS
from fogward_proto.pki.identity import Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import MAX_LIST_BYTES
from fogward_proto.rpc.server import MAX_CALLS
from fogward_proto.rpc.tls import serving_securely
from fogward_proto.runtime.http_endpoints import serve_http
from fogward_proto.runtime.logs import ThrottledLog, configure_logging
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.state_folder import claim
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AggregatorOptions:
    """The flags of `fogward aggregator`. Addresses that collide raise InputError."""

    keys: Path
    state_dir: Path
    detector: str
    prior: str
    listen: Endpoint
    http_listen: Endpoint
    parent: tuple[str, Endpoint] | None
    secure: bool
    rule: AggregationRule | None
    quorum: int | None
    deadline: float
    interval: float

    def __post_init__(self) -> None:
        http = self.http_listen
        if http.collides_with(self.listen):
            raise InputError(
                f"--listen and --http-listen both use port {http.port}: give one of them another"
            )
        if self.parent and (above := self.parent[1]).is_loopback:
            for flag, own in (("--listen", self.listen), ("--http-listen", http)):
                if above.collides_with(own):
                    raise InputError(
                        f"--parent points at this aggregator's {flag}: change either port"
                    )

    def terms(self) -> RoundPolicy:
        """Returns the rule, quorum and timing of the rounds, with defaults filled in."""
        if not self.secure:
            rule, quorum = self.rule or DEFAULT_RULE, self.quorum or RoundPolicy().quorum
            return RoundPolicy(rule, quorum, self.deadline, self.interval)
        rule = self.rule or AggregationRule.MEAN
        if rule.rule.needs_single_updates:
            others = ", ".join(
                each for each in AggregationRule if not each.rule.needs_single_updates
            )
            raise InputError(
                f"--rule {self.rule} needs each member's update, which --secure hides: "
                f"drop one of the two, or choose from {others}"
            )
        if (quorum := self.quorum or MIN_PARTICIPANTS) < MIN_PARTICIPANTS:
            raise InputError(f"--secure needs a --quorum of at least {MIN_PARTICIPANTS}")
        return RoundPolicy(rule, quorum, self.deadline, self.interval)


class Aggregator:
    """The FedAvg server: its rounds, store, gRPC service, and link to a parent if it has one.

    The constructor checks the options and the key, and starts nothing.
    """

    def __init__(self, options: AggregatorOptions, warn: Warn) -> None:
        prior = read_prior(options.prior)
        rounds = FedAvgRounds(options.detector, DIMENSION, prior, options.terms())
        keyring = Keyring(options.keys, options.state_dir)
        name, role = keyring.identity.holder
        if role is not Role.AGGREGATOR:
            raise InputError(
                f"{options.keys} has the role {role}, not aggregator: "
                "`fogward init --aggregator NAME` makes such a key"
            )
        if options.parent and options.parent[0] == name:
            raise InputError(f"--parent names {name} itself")
        self.metrics = metrics = AggregatorMetrics(name, options.detector)
        metrics.round.set_function(lambda: rounds.number)
        metrics.members.set_function(lambda: len(rounds.members))
        metrics.settled.set_function(lambda: rounds.settled and not rounds.current)
        metrics.key_expiry.set_function(
            lambda: keyring.identity.certificate.not_valid_after_utc.timestamp()
        )
        store = AggregatorStore(options.state_dir, keyring.fleet, rounds)
        self._coordinator = coordinator = RoundCoordinator(
            rounds, store, keyring, metrics, warn, options.secure
        )
        self._parent = options.parent and AggregatorClient(
            TierLearner(coordinator), keyring, options.parent, metrics.parent_rounds, warn
        )
        self._listen = options.listen
        self._transition: str | None = "starting"

    def why_not_ready(self) -> str | None:
        return self._transition or self._coordinator.store_problem

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serves during the block. This process must have locked the state folder."""
        coordinator, keyring = self._coordinator, self._coordinator.keyring
        coordinator.store.resume()
        coordinator.apply_revocations()
        keyring.listeners.append(coordinator.apply_revocations)
        server = serving_securely(
            lambda: keyring.identity,
            self._listen,
            {"Aggregation": AggregationService(coordinator, self._parent)},
            max_calls=MAX_MEMBERS + MAX_CALLS,  # every member holds one open
            message_bytes=MAX_LIST_BYTES + 1024,  # the longest greeting outweighs any update
        )
        name, rounds = keyring.identity.name, coordinator.rounds
        async with server:
            log.info(
                "%s serves %s on %s after round %d", name, rounds.basis, self._listen, rounds.number
            )
            parent_link = [self._parent.run()] if self._parent else []
            async with background(keyring.watch(), coordinator.run(), *parent_link):
                self._transition = None
                yield
                self._transition = "stopping"
        log.info("%s has stopped", name)


async def run_aggregator(
    options: AggregatorOptions, stopped: Callable[[], Awaitable[None]]
) -> None:
    """Runs an aggregator with its log, state folder and HTTP endpoints until `stopped` returns."""
    configure_logging("info")
    package_log = logging.getLogger("fogward_aggregator")
    package_log.setLevel(logging.INFO)
    server = Aggregator(options, ThrottledLog(package_log).warn)
    with claim(options.state_dir, "aggregator"):
        async with (
            serve_http(options.http_listen, server.metrics.registry, server.why_not_ready),
            server.running(),
        ):
            await stopped()
