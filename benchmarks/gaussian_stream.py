"""An easy labelled stream of any width and length, for tests and benchmarks.

Its bursts come at fixed rows, so a short test knows that it has attacks. The HATS-RL paper's
simulator, whose bursts come at random, is `fogward_lab.experiments.bandits.stream`.
"""

from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Floats, Mask

ATTACK_TYPES = 5
ATTACK_SHARE = 0.3  # of the flows in a burst
ATTACK_DISTANCE = 3.5
FLOWS_PER_BURST = 400
FLOWS_PER_DRIFT = 3000
DRIFT_DEVIATION = 0.2


@dataclass(frozen=True)
class Stream:
    features: Floats
    attack: Mask

    def batches(self, size: int) -> list[tuple[Floats, Mask]]:
        starts = range(0, len(self.attack), size)
        return [(self.features[at : at + size], self.attack[at : at + size]) for at in starts]


def gaussian_stream(flows: int, seed: int, dimension: int = 8) -> Stream:
    """Unit Gaussians whose mean drifts in steps. Every other burst holds one type of attack."""
    random = np.random.default_rng(seed)
    # Attacks raise features, as they do in real flows; otherwise no line could part them.
    shifts = np.abs(random.normal(size=(ATTACK_TYPES, dimension)))
    shifts *= ATTACK_DISTANCE / np.linalg.norm(shifts, axis=1, keepdims=True)
    steps = random.normal(0, DRIFT_DEVIATION, (flows // FLOWS_PER_DRIFT + 1, dimension))
    types = random.integers(ATTACK_TYPES, size=flows // FLOWS_PER_BURST + 1)

    row = np.arange(flows)
    burst = row // FLOWS_PER_BURST
    attack = (burst % 2 == 1) & (random.random(flows) < ATTACK_SHARE)
    benign = steps.cumsum(axis=0)[row // FLOWS_PER_DRIFT] + random.normal(size=(flows, dimension))
    return Stream(benign + attack[:, None] * shifts[types[burst]], attack)
