"""A simulated attacker, and the description of an attack that it can carry out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_generator.traffic.dns import made_up_domains
from fogward_generator.traffic.host import SimulatedHost, log_uniform
from fogward_generator.traffic.lan import servers

NAMED_SHARE = 0.5  # of the attackers' outside servers and victims, or "bare" would mean "hostile"


@dataclass(eq=False, repr=False)
class AttackingHost(SimulatedHost):
    """One attacker during one burst of an attack, with the random draws that attacks share."""

    victim: Array
    count: int | None = None  # of flows, where the scenario fixes it

    @property
    def inside(self) -> bool:
        return bool((self.lan.subnet == self.address).any())

    def pick(self, low: float, high: float) -> float:
        """Draws a log-uniform value."""
        return log_uniform(self.random, low, high)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def times(self, low: int, high: int, gap: float, jitter: float = 0.5) -> Floats:
        """Start times about `gap` seconds apart. The scenario may have fixed how many."""
        count = self.count or int(self.pick(low, high))
        if self.count:  # they must all fit, so the attack may have to hurry
            gap = min(gap, 0.8 * (self.end - self.begin) / count)
        return self.begin + gap * np.cumsum(self.random.lognormal(0, jitter, count))

    def servers(self, count: int = 1, named_share: float = NAMED_SHARE) -> Array:
        """Outside servers. The attacker either looks up all of them, or knows their addresses."""
        addresses = servers(self.random, count)
        if self.chance(named_share):
            self.named_apart(addresses, made_up_domains(self.random, count), self.random)
        return addresses

    def neighbours(self, low: int, high: int) -> Array:
        return self.random.permutation(self.other_devices)[: int(self.pick(low, high))]


@dataclass(frozen=True, slots=True)
class AttackType:
    """An attack: the function that makes its flows, and who carries it out."""

    run: Callable[[AttackingHost], None]
    inside_share: float  # how often it comes from a local device
    max_attackers: int = 1
