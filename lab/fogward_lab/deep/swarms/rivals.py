"""The searches from mealpy that the paper in `deep/hybrid.py` compares BMUJFO with.

Slime mould and sine cosine are mealpy's `Dev` forms, which move all coordinates at once and keep
only a better place, as BMUJFO does. Its literal forms loop over each coordinate in Python.
"""

import math
from contextlib import suppress

import numpy as np
from mealpy import DO, SCA, SMA, FloatVar, Optimizer

from fogward_core.arrays import Floats
from fogward_lab.deep.swarms.swarm import SearchProblem


class _BudgetSpentError(Exception):
    """Ends a search in the middle of a round, where mealpy would finish the round."""


class CountedCost:
    """A problem's cost of one place, which keeps the best place and holds a search to its budget.

    `history` has the least cost after every `size` evaluations, which is a round of BMUJFO.
    """

    def __init__(self, problem: SearchProblem) -> None:
        self._problem, self._count, self._least = problem, 0, math.inf
        self.best: Floats = np.zeros(problem.dimensions)
        self.history: list[float] = []

    def __call__(self, place: Floats) -> float:
        if len(self.history) > self._problem.rounds:
            raise _BudgetSpentError
        cost = float(self._problem.cost(place[None])[0])
        if cost < self._least:
            self.best, self._least = place.copy(), cost
        self._count += 1
        if self._count % self._problem.size == 0:
            self.history.append(self._least)
        return cost


def slime_mould(problem: SearchProblem, seed: int) -> CountedCost:
    return _solve(SMA.DevSMA(problem.rounds, problem.size), problem, seed)


def dragonfly(problem: SearchProblem, seed: int) -> CountedCost:
    # It scores each candidate's step too, so its schedule must end in half the rounds.
    return _solve(DO.OriginalDO(math.ceil(problem.rounds / 2), problem.size), problem, seed)


def sine_cosine(problem: SearchProblem, seed: int) -> CountedCost:
    return _solve(SCA.DevSCA(problem.rounds, problem.size), problem, seed)


def _solve(optimiser: Optimizer, problem: SearchProblem, seed: int) -> CountedCost:
    """Runs a search from the same candidates as BMUJFO has with this seed."""
    random, cost = np.random.default_rng(seed), CountedCost(problem)
    starts, reach = problem.starts(random), np.full(problem.dimensions, problem.reach)
    with suppress(_BudgetSpentError):
        optimiser.solve(
            {"obj_func": cost, "bounds": FloatVar(-reach, reach), "minmax": "min", "log_to": None},
            starting_solutions=starts,
            seed=int(random.integers(2**32)),
        )
    return cost
