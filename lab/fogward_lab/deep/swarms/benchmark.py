"""The searches side by side on standard functions, whose least value is 0."""

from collections.abc import Callable

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.deep.swarms.blue_monkey import blue_monkey
from fogward_lab.deep.swarms.bmujfo import bmujfo
from fogward_lab.deep.swarms.jellyfish import jellyfish
from fogward_lab.deep.swarms.rivals import dragonfly, sine_cosine, slime_mould
from fogward_lab.deep.swarms.swarm import Search, SearchProblem

SEARCHES: dict[str, Search] = {
    "BMUJFO": bmujfo,
    "blue monkey": blue_monkey,
    "jellyfish": jellyfish,
    "slime mould": slime_mould,
    "dragonfly": dragonfly,
    "sine cosine": sine_cosine,
}
DIMENSIONS = 10


def sphere(x: Floats) -> Floats:
    return np.asarray((x**2).sum(axis=1))


def rosenbrock(x: Floats) -> Floats:
    x = x + 1
    return sphere(10 * (x[:, 1:] - x[:, :-1] ** 2)) + sphere(1 - x[:, :-1])


def rastrigin(x: Floats) -> Floats:
    return np.asarray(sphere(x) + 10 * (1 - np.cos(2 * np.pi * x)).sum(axis=1))


def ackley(x: Floats) -> Floats:
    funnel = 20 * (1 - np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))))
    return np.asarray(funnel + np.e - np.exp(np.cos(2 * np.pi * x).mean(axis=1)))


def griewank(x: Floats) -> Floats:
    ripple = np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1)
    return np.asarray(sphere(x) / 4000 + 1 - ripple)


# With the usual reach of each. All have their minimum at the origin.
FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "sphere": (sphere, 100),
    "Rosenbrock": (rosenbrock, 30),
    "Rastrigin": (rastrigin, 5.12),
    "Ackley": (ackley, 32),
    "Griewank": (griewank, 600),
}


def shifted_problem(name: str, rounds: int, seed: int) -> SearchProblem:
    """A standard function with its minimum off the centre, since some searches drift there."""
    function, reach = FUNCTIONS[name]
    minimum = np.random.default_rng([seed, 1]).uniform(-reach / 2, reach / 2, DIMENSIONS)
    return SearchProblem(lambda x: function(x - minimum), DIMENSIONS, reach, rounds=rounds)


def median_histories(name: str, rounds: int, runs: int) -> dict[str, list[float]]:
    """For each search, the median over the runs of the least cost after each round."""
    return {
        title: np.median(
            [search(shifted_problem(name, rounds, seed), seed).history for seed in range(runs)],
            axis=0,
        ).tolist()
        for title, search in SEARCHES.items()
    }
