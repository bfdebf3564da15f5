"""How far plain and double Q-learning overestimate, where the true value is known.

Labels are drawn at random whatever the state, and no action chooses the next state. So every state
is worth the better action's mean reward, divided by one minus the discount.
"""

from typing import NamedTuple

import numpy as np

from fogward_core.detectors.fedavg.ddql import REWARDS, Ddql
from fogward_core.detectors.labelled_rows import LabelledRows

SEEDS = range(10)
DIMENSION = 8
# The better action then earns nothing, so an untrained network starts at about the true value.
# At another share, the way that training has still to go would pass for an error of estimation.
ATTACK_SHARE = float(REWARDS[0, 0] / (REWARDS[0, 0] - REWARDS[1, 0]))


class Case(NamedTuple):
    discount: float
    steps: int
    labels: int


CASES = (
    Case(0.0, 100, 2000),
    Case(0.5, 100, 2000),
    Case(0.9, 100, 2000),
    Case(0.99, 100, 2000),
    Case(0.9, 500, 2000),
    Case(0.9, 500, 300),
    Case(0.9, 500, 60_000),
    Case(0.9, 2000, 60_000),
)


def overestimate(case: Case, double: bool, seed: int) -> float:
    """The mean over new states of the best action's learned value, less its true value."""
    random, model = np.random.default_rng(seed), Ddql(DIMENSION, case.discount, double, case.steps)
    attack = np.arange(case.labels) < ATTACK_SHARE * case.labels
    rows = LabelledRows(random.normal(size=(case.labels, DIMENSION)), attack, np.ones(case.labels))
    trained = model.train(model.untrained(), rows, random)
    learned = model.network.values(trained, random.normal(size=(2000, DIMENSION))).max(axis=1)
    true_value = REWARDS[attack.astype(int)].mean(axis=0).max() / (1 - case.discount)
    return float(learned.mean() - true_value)


def main() -> None:
    print(f"Mean ± standard deviation over {len(SEEDS)} seeds, which the two learners share.\n")
    print("| Discount | Steps | Labels | Plain | Double | Difference | Double is lower in |")
    print("|---|---|---|---|---|---|---|")
    for case in CASES:
        plain, double = (
            np.array([overestimate(case, each, seed) for seed in SEEDS]) for each in (False, True)
        )
        figures = (f"{x.mean():.3f} ± {x.std(ddof=1):.3f}" for x in (plain, double, plain - double))
        cells = *case, *figures, f"{(double < plain).sum()} of {len(SEEDS)}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
