"""The frame in which an attack runs: one attacker, one burst."""

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_generator.traffic.host import SimulatedHost, log_uniform
from fogward_generator.traffic.lan import Lan, servers


class AttackingHost(SimulatedHost):
    def __init__(
        self,
        address: Array,
        lan: Lan,
        victim: Array,
        random: np.random.Generator,
        begin: float,
        end: float,
        count: int | None = None,
    ) -> None:
        super().__init__(address, random)
        self.lan = lan
        self.victim = victim
        self.inside = bool((lan.subnet == address).any())
        self._begin, self._end = begin, end
        self._count = count

    def pick(self, low: float, high: float) -> float:
        return log_uniform(self.random, low, high)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def times(self, low: int, high: int, gap: float, jitter: float = 0.5) -> Floats:
        """Start times about `gap` seconds apart. The scenario may have fixed how many."""
        count = self._count or int(self.pick(low, high))
        if self._count:  # they must all fit, so the attack may have to hurry
            gap = min(gap, 0.8 * (self._end - self._begin) / count)
        return self._begin + gap * np.cumsum(self.random.lognormal(0, jitter, count))

    def servers(self, count: int = 1) -> Array:
        return servers(self.random, count)

    def neighbours(self, low: int, high: int) -> Array:
        others = self.lan.devices[self.lan.devices != self.address]
        return self.random.permutation(others)[: int(self.pick(low, high))]
