"""The Gaussian simulator of the HATS-RL paper (section 3.2), whose constants are unpublished.

The defaults of `distance` and `share` were fixed once, on seeds 1000 to 1004 and before any other
detector was run, so that `threshold` has about the paper's AUROC and AUPR. The other defaults were
never tuned. Lengths are in standard deviations of a benign feature.
"""

from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Floats, Ints, Mask

# Which way each attack moves the paper's features: bytes, packets, time between packets, share of
# SYNs, port entropy, duration, errors and new connections. The paper names all but the last two.
SIGNATURES = {
    "port scan": (-1, -1, 0, 2, 3, -1, 2, 2),
    "SYN flood": (0, 2, -1, 3, 0, 0, 2, 3),
    "UDP flood": (2, 3, -2, 0, 1, 0, 0, 1),
    "ICMP flood": (1, 3, -2, 0, 0, 0, 1, 0),
    "DNS amplification": (3, 1, -1, 0, 0, 0, 0, 2),
    "DDoS": (2, 3, -1, 1, 0, 0, 1, 3),
    "exfiltration": (3, 2, 0, 0, 0, 2, 0, 0),
    "botnet C&C": (-1, 0, 2, 0, 0, 2, 0, 1),
    "TLS abuse": (1, 0, 0, 1, 0, 0, 2, 2),
    "slow HTTP": (-1, 0, 2, 0, 0, 3, 0, 1),
    "ARP spoofing": (0, 2, -1, 0, 0, 0, 2, 0),
    "rogue fog node": (1, 1, 0, 0, 2, 1, 0, 2),
    "man in the middle": (1, 1, 1, 0, 0, 1, 2, 0),
    "password guessing": (0, 1, 0, 1, 0, 0, 3, 2),
    "host sweep": (-1, 0, -1, 2, 0, 0, 2, 3),
}
FLOWS_PER_TICK = 20, 47  # the fewest and the most; 20,000 in 600 ticks
DRIFT_TICKS = 100
MAX_CONCURRENT_ATTACKS = 3
BURST_TICKS, COOL_DOWN_TICKS = (15, 45), (30, 90)


@dataclass(frozen=True, slots=True)
class StreamConfig:
    """The simulated fleet's size, and how hard its attacks are to detect."""

    nodes: int = 8
    ticks: int = 600
    drift: float = 0.25  # the deviation of each step of each feature's mean
    variety: float = 0.5  # the deviation of the nodes' first means
    share: float = 0.135  # of a node's flows that a burst alters
    distance: float = 1.75  # of an attack's mean from the benign one
    start_chance: float = 0.05  # of a burst, at each tick
    attack_noise: float = 0.5  # the deviation that each attack adds to a flow

    @property
    def shifts(self) -> Floats:
        """How far each attack (a row) moves each feature's mean."""
        directions = np.array(list(SIGNATURES.values()))
        return np.asarray(self.distance * directions / np.linalg.norm(directions, axis=1)[:, None])


@dataclass(frozen=True, slots=True, eq=False)
class GaussianStream:
    """One node's simulated flows, with their truth."""

    features: Floats
    kinds: Mask  # a column for each attack; a flow may be part of several
    tick: Ints
    # What no policy is told.
    benign_mean: Floats
    under_way: Mask  # as `kinds`

    @property
    def attack(self) -> Mask:
        return np.asarray(self.kinds.any(axis=1))


def simulate(config: StreamConfig, seed: int) -> list[GaussianStream]:
    """A stream for each node. `drift` and `distance` change neither the bursts nor the noise."""
    generators = np.random.default_rng(seed).spawn(config.nodes)
    return [stream(config, config.shifts, each) for each in generators]


def stream(config: StreamConfig, shifts: Floats, random: np.random.Generator) -> GaussianStream:
    """One node's stream. `shifts` has a row for each attack."""
    attacks, dimension = shifts.shape
    tick = np.arange(config.ticks).repeat(
        random.integers(*FLOWS_PER_TICK, config.ticks, endpoint=True)
    )
    steps = random.normal(size=(config.ticks // DRIFT_TICKS + 1, dimension))
    steps[0] *= config.variety
    steps[1:] *= config.drift
    active = bursts(config, attacks, random)[tick]
    kinds = active & (random.random(active.shape) < config.share)
    deviation = np.sqrt(1 + config.attack_noise**2 * kinds.sum(axis=1, keepdims=True))
    noise = deviation * random.normal(size=(len(tick), dimension))
    mean = steps.cumsum(axis=0)[tick // DRIFT_TICKS]
    return GaussianStream(mean + kinds @ shifts + noise, kinds, tick, mean, active)


def bursts(config: StreamConfig, attacks: int, random: np.random.Generator) -> Mask:
    """Which attacks are under way at each tick."""
    active, rested_from = np.zeros((config.ticks, attacks), bool), np.zeros(attacks)
    for tick in np.flatnonzero(random.random(config.ticks) < config.start_chance):
        rested = np.flatnonzero(rested_from <= tick)
        if len(rested) and active[tick].sum() < MAX_CONCURRENT_ATTACKS:
            kind, end = random.choice(rested), tick + random.integers(*BURST_TICKS, endpoint=True)
            active[tick:end, kind] = True
            rested_from[kind] = end + random.integers(*COOL_DOWN_TICKS, endpoint=True)
    return active
