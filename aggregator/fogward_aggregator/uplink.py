"""An aggregator as a member of its parent."""

import numpy as np

from fogward_aggregator.coordinator import Chair
from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.averaging import Contribution

SHARE_OF_DEADLINE = 0.8  # of the parent's; the rest is for averaging, and the way up


class Uplink:
    def __init__(self, chair: Chair) -> None:
        self._chair = chair
        self._rounds = rounds = chair.rounds
        self.basis, self.starter, self.radius = rounds.basis, rounds.starter, rounds.model.radius
        rounds.led = True  # until the first call fails

    def news(self) -> int:
        return self._chair.news

    def take(self, model: Contribution, era: int) -> None:
        self._rounds.follow(model)
        self._chair.publish()

    async def contribute(self, base: Array, seconds: float) -> Contribution | None:
        if not (seconds > 0 and np.array_equal(base, self._rounds.shared.parameters)):
            return None
        return await self._chair.play(SHARE_OF_DEADLINE * seconds)

    def cut_off(self) -> None:
        self._rounds.cut_off()
        self._chair.hall.stir()
