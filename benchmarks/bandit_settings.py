"""Compare values for the settings that the HATS-RL paper leaves open, on validation seeds."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.gaussian_stream import gaussian_stream
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bandits.linucb import LinUcb
from fogward_core.detectors.bandits.threshold import Threshold
from fogward_core.detectors.protocols import Detector
from fogward_core.detectors.rewards import rewards

VALIDATION_SEEDS = range(1000, 1008)
DIMENSIONS = (8, 40)
FLOWS = 20_000
BATCH = 32  # about one tick of the paper's simulator

Candidate = Callable[[int, int], Detector]


def candidates() -> Iterator[partial[Threshold] | partial[LinUcb] | partial[Hats]]:
    for low in (-0.5, 0.0, 0.25, 0.5, 1.0):
        for gap in (0.5, 1.0):
            yield partial(Threshold, low_margin=low, high_margin=low + gap)
    for alpha in (0.25, 0.5, 1.0, 2.0, 4.0):
        yield partial(LinUcb, alpha=alpha)
    yield partial(LinUcb, intercept=False)
    for beta_decay in (0.0001, 0.001, 0.01, 0.1):
        yield partial(Hats, beta_decay=beta_decay)
    yield partial(Hats, intercept=False)


def mean_reward(candidate: Candidate, dimension: int, seed: int) -> float:
    detector, earned = candidate(dimension, seed), 0.0
    for features, attack in gaussian_stream(FLOWS, seed, dimension).batches(BATCH):
        verdicts = detector.decide(features)
        earned += rewards(verdicts, attack).sum()
        detector.learn(features, verdicts, attack)
    return earned / FLOWS


def main() -> None:
    print(f"{'mean reward ± standard error, by dimension':48}", *(f"{d:>15}" for d in DIMENSIONS))
    for candidate in candidates():
        settings = ", ".join(f"{name}={value}" for name, value in candidate.keywords.items())
        cells = []
        for dimension in DIMENSIONS:
            runs = np.array([mean_reward(candidate, dimension, seed) for seed in VALIDATION_SEEDS])
            cells.append(f"{runs.mean():7.3f} ± {runs.std(ddof=1) / len(runs) ** 0.5:.3f}")
        print(f"{f'{candidate.func.__name__}({settings})':48}", *cells, flush=True)


if __name__ == "__main__":
    main()
