"""The agent's part in an aggregator's rounds."""

import logging
from functools import partial

from fogward_agent.config.setting_types import Peer
from fogward_agent.learning.trainer import Trainer
from fogward_agent.runtime.logs import Complaints
from fogward_agent.runtime.metrics import Metrics
from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.aggregation_rules import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import Averaging
from fogward_core.node import basis_of
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.pki.keyring import Keyring


class _LocalLearner:
    def __init__(self, detector: Averaging, trainer: Trainer, aggregator: str) -> None:
        self._detector, self._trainer, self._aggregator = detector, trainer, aggregator
        self.basis, self.starter = basis_of(detector), detector.starter
        self.radius = detector.model.radius

    def news(self) -> int:
        return self._detector.samples

    def take(self, model: Contribution, era: int) -> None:
        self._detector.merge(self._aggregator, pack(model, era))

    async def contribute(self, base: Array, seconds: float) -> Contribution | None:
        return await self._trainer.run(partial(self._detector.local_training().contribute, base))

    def cut_off(self) -> None:
        """The last model stays in use, adapted to whatever labels come."""


async def attend_rounds(
    aggregator: Peer,
    masked_only: bool,
    detector: Averaging,
    trainer: Trainer,
    keyring: Keyring,
    metrics: Metrics,
) -> None:
    learner = _LocalLearner(detector, trainer, aggregator.name)
    complaints = Complaints(logging.getLogger(__name__), quiet_seconds=60)
    await AggregatorClient(
        learner, keyring, aggregator, metrics.rounds, complaints.warn, masked_only
    ).run()
