"""What the searches share: candidates in a box, each of which moves only to a better place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fogward_core.arrays import Floats

MOTION = 0.1  # the papers' gamma: how far a jellyfish drifts, as a share of the box


@dataclass(frozen=True, slots=True)
class SearchProblem:
    """A function to minimise within a box, and the budget for that.

    Every search scores `size` candidates at the start, and as many again each round.
    """

    cost: Callable[[Floats], Floats]  # of each row
    dimensions: int
    reach: float  # the box runs from -reach to reach
    size: int = 30
    rounds: int = 50
    from_centre: bool = False  # one candidate starts there, so the result is never worse

    def starts(self, random: np.random.Generator) -> Floats:
        """The candidates' first places."""
        places = random.uniform(-self.reach, self.reach, (self.size, self.dimensions))
        if self.from_centre:
            places[0] = 0
        return places


class SearchResult(Protocol):
    """The best place that a search found, and the least cost after each round."""

    history: list[float]

    @property
    def best(self) -> Floats: ...


Search = Callable[[SearchProblem, int], SearchResult]  # the number is a seed


class Swarm:
    """The candidates of a search, with their costs and the history of the least."""

    def __init__(self, problem: SearchProblem, seed: int) -> None:
        self._problem = problem
        self.random = np.random.default_rng(seed)
        self.positions = problem.starts(self.random)
        self.costs = problem.cost(self.positions)
        self.history = [float(self.costs.min())]  # the least cost after each round

    @property
    def best(self) -> Floats:
        return np.array(self.positions[self.costs.argmin()])

    def rand(self) -> Floats:
        """The papers' `rand`, drawn afresh for every coordinate."""
        return self.random.random(self.positions.shape)

    def try_steps(self, steps: Floats) -> None:
        """Ends a round: each candidate takes its step if that lowers its cost."""
        positions = np.clip(self.positions + steps, -self._problem.reach, self._problem.reach)
        costs = self._problem.cost(positions)
        better = costs < self.costs
        self.positions[better], self.costs[better] = positions[better], costs[better]
        self.history.append(float(self.costs.min()))
