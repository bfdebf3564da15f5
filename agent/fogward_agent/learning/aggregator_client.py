"""Takes part in an aggregator's rounds of federated averaging."""

import logging
from functools import partial

from fogward_agent.config.peers import Peer
from fogward_agent.learning.trainer import BackgroundTrainer
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import AveragesParameters
from fogward_core.detectors.registry import basis_of
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.logs import ThrottledLog


class _LocalLearner:
    """The node's detector, behind the interface that the aggregator's client needs."""

    def __init__(
        self, detector: AveragesParameters, trainer: BackgroundTrainer, aggregator: str
    ) -> None:
        self._detector, self._trainer, self._aggregator = detector, trainer, aggregator
        self.basis, self.starter = basis_of(detector), detector.starter
        self.radius = detector.model.radius

    def news(self) -> int:
        return self._detector.samples

    def take(self, model: Contribution, era: int) -> None:
        self._detector.merge(self._aggregator, pack(model, era))

    async def contribute(self, base: Array, seconds: float, proximal: float) -> Contribution | None:
        training = self._detector.local_training()
        return await self._trainer.run(partial(training.contribute, base, proximal))

    def cut_off(self) -> None:
        """Does nothing: the last model stays in use, and adapts to whatever labels come."""


async def join_rounds(
    aggregator: Peer,
    masked_only: bool,
    detector: AveragesParameters,
    trainer: BackgroundTrainer,
    keyring: Keyring,
    metrics: AgentMetrics,
) -> None:
    """Contributes to the aggregator's rounds and takes its models, until cancelled."""
    learner = _LocalLearner(detector, trainer, aggregator.name)
    warnings = ThrottledLog(logging.getLogger(__name__), quiet_seconds=60)

    def report(reason: str) -> None:
        text = f"nothing learned is shared, as {aggregator.name} turns this node away: {reason}"
        metrics.problems.report("joining the rounds", text, lambda: client.problem is not None)

    rounds, warn = metrics.rounds, warnings.warn
    client = AggregatorClient(learner, keyring, aggregator, rounds, warn, masked_only, report)
    await client.run()
