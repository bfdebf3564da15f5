"""A simulated benign device, with traits that stay the same from one period to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_generator.traffic.dns import made_up_domains
from fogward_generator.traffic.host import SimulatedHost, log_uniform
from fogward_generator.traffic.lan import servers

HOUR = 3600.0
HARD_CODED_SHARE = 0.1  # of a product's services, which it calls by address
THIRD_PARTY_SHARE = 0.3  # of them, which lie under another domain than its maker's

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class BenignHost(SimulatedHost):
    """One activity of one device between `begin` and `end`.

    It draws from three generators. `traits` repeats its draws in every period, so a device keeps
    its rhythm. `maker` repeats them for every device of one product, so those share their servers.
    `random` gives the noise.
    """

    traits: np.random.Generator
    maker: np.random.Generator
    domain: str | None  # its maker's; None for a product that knows its servers by address alone

    def __post_init__(self) -> None:
        super().__post_init__()
        self._drift_periods = self.traits.uniform([1, 5], [4, 48]) * HOUR
        self._drift_phases = self.traits.uniform(0, 2 * np.pi, 2)

    def trait(self, low: float, high: float) -> float:
        """Draws a log-uniform value that is fixed for this device."""
        return log_uniform(self.traits, low, high)

    def has(self, share_of_devices: float) -> bool:
        """Returns whether this device is among the share that has some feature."""
        return self.traits.random() < share_of_devices

    def favourite(self, choices: Sequence[T]) -> T:
        return choices[int(self.traits.integers(len(choices)))]

    def servers(self, count: int = 1) -> Array:
        """The addresses of one of the product's services, which most often has a name."""
        addresses, domain = servers(self.maker, count), self._service_domain()
        return self.named(addresses, domain, self.maker) if domain else addresses

    def sites(self, count: int, random: np.random.Generator | None = None) -> Array:
        """Unrelated servers, each under its own domain. By default the product fixes them."""
        random = random or self.maker
        return self.named_apart(servers(random, count), made_up_domains(random, count), random)

    def _service_domain(self) -> str | None:
        draw = self.maker.random()
        if self.domain is None or draw < HARD_CODED_SHARE:
            return None
        return made_up_domains(self.maker)[0] if draw > 1 - THIRD_PARTY_SHARE else self.domain

    def cloud(self, at: Floats) -> Array:
        """One service, whose name leads to another address now and then."""
        addresses, stay = self.servers(4), self.trait(0.5, 48) * HOUR
        for address in addresses.tolist():
            if service := self.services.get(address):
                self.services[address] = service._replace(addresses=(address,))
        turn = (at / stay + self.traits.random()).astype(int)
        moving: Array = addresses[turn % len(addresses)]
        return moving

    def neighbours(self, count: int) -> Array:
        return self.traits.permutation(self.other_devices)[:count]

    def drift(self, at: Floats) -> Floats:
        """A factor between about a half and two, by which volumes and rhythms wander."""
        waves = np.sin(2 * np.pi * at[:, None] / self._drift_periods + self._drift_phases)
        factor: Floats = np.exp(0.35 * waves.sum(axis=1))
        return factor

    def volume(self, typical: float, at: Floats, spread: float = 0.25) -> Floats:
        return self.around(typical * self.drift(at), at, spread)

    def every(self, period: float) -> Floats:
        """Regular times, with jitter and drift."""
        nominal = np.arange(self.begin, self.end + (self.end - self.begin) / 2 + period, period)
        gaps = self.around(period / np.sqrt(self.drift(nominal)), nominal, 0.05)
        at: Floats = self.begin + gaps.cumsum() - gaps[0] * self.random.random()
        return at[at < self.end]

    def sometimes(self, per_hour: float) -> Floats:
        """Returns the times of a Poisson process."""
        count = self.random.poisson(per_hour * (self.end - self.begin) / HOUR)
        return np.sort(self.random.uniform(self.begin, self.end, count))

    def outages(self, per_hour: float) -> list[tuple[float, float]]:
        """When one of the product's services goes down and comes back, for all its devices."""
        shared = np.random.default_rng([int(self.maker.integers(2**32)), int(self.begin)])
        count = shared.poisson(per_hour * (self.end - self.begin) / HOUR)
        starts = shared.uniform(self.begin, self.end, count).tolist()
        return [(start, start + log_uniform(shared, 300, HOUR)) for start in starts]

    def bursts(self, per_hour: float, low: int, high: int, gap: float) -> Floats:
        """Returns times that come now and then, in bursts of `low` to `high`."""
        bursts = [
            start + self.random.exponential(gap, self.random.integers(low, high + 1)).cumsum()
            for start in self.sometimes(per_hour)
        ]
        return np.concatenate([np.empty(0), *bursts])


DeviceActivity = Callable[[BenignHost], None]
