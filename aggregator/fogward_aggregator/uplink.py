"""An aggregator as a member of its parent."""

import numpy as np

from fogward_aggregator.coordinator import RoundCoordinator
from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.aggregation_rules import Contribution

SHARE_OF_DEADLINE = 0.8  # of the parent's; the rest is for averaging, and the way up


class TierLearner:
    def __init__(self, coordinator: RoundCoordinator) -> None:
        self._coordinator = coordinator
        self._rounds = rounds = coordinator.rounds
        self.basis, self.starter, self.radius = rounds.basis, rounds.starter, rounds.model.radius
        rounds.led = True  # until the first call fails

    def news(self) -> int:
        return self._coordinator.news_count

    def take(self, model: Contribution, era: int) -> None:
        self._rounds.follow(model)
        self._coordinator.publish()

    async def contribute(self, base: Array, seconds: float) -> Contribution | None:
        if not (seconds > 0 and np.array_equal(base, self._rounds.shared.parameters)):
            return None
        return await self._coordinator.run_round(SHARE_OF_DEADLINE * seconds)

    def cut_off(self) -> None:
        self._rounds.cut_off()
        self._coordinator.registry.notify()
