"""Blue monkey optimisation, by the equations of the paper named in `deep/hybrid.py`.

Mahmood and Al-Khateeb, "The blue monkey: a new nature inspired metaheuristic optimization
algorithm" (2019).

>>> bowl = SearchProblem(lambda x: ((x - 1) ** 2).sum(axis=1), dimensions=2, reach=5)
>>> blue_monkey(bowl, seed=0).best.round(1)
array([1., 1.])
"""

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.deep.swarms.swarm import SearchProblem, Swarm

INERTIA = 0.7
_WEIGHT_RANGE = 2  # from the leader of a group to its worst member


class MonkeySwarm(Swarm):
    """A swarm of adults and a third as many young. Each group follows its own leader."""

    def __init__(self, problem: SearchProblem, seed: int) -> None:
        super().__init__(problem, seed)
        self.young = np.arange(problem.size) < problem.size // 4
        self.rates = np.zeros_like(self.positions)

    def promote(self) -> None:
        """The best of the young takes the place of the worst adult, if it is better."""
        child = np.where(self.young, self.costs, np.inf).argmin()
        adult = np.where(self.young, -np.inf, self.costs).argmax()
        if self.costs[child] < self.costs[adult]:
            self.young[child], self.young[adult] = False, True

    def weight_gaps(self) -> Floats:
        """M_lead - M_i, as a column. A monkey's weight follows its rank in its group."""
        gaps = np.empty(len(self.costs))
        for group in self.young, ~self.young:
            ranks = self.costs[group].argsort().argsort()
            gaps[group] = _WEIGHT_RANGE * ranks / max(len(ranks) - 1, 1)
        return gaps[:, None]

    def follow_leaders(self) -> None:
        """Turns each monkey's rate toward its group's leader (equations 12 and 18)."""
        leaders = np.empty_like(self.positions)
        for group in self.young, ~self.young:
            leaders[group] = self.positions[np.where(group, self.costs, np.inf).argmin()]
        pull = self.weight_gaps() * self.rand() * (leaders - self.positions)
        self.rates = INERTIA * self.rates + pull


def blue_monkey(problem: SearchProblem, seed: int) -> Swarm:
    swarm = MonkeySwarm(problem, seed)
    for _ in range(problem.rounds):
        swarm.promote()
        swarm.follow_leaders()
        swarm.try_steps(swarm.rates * swarm.rand())  # equations 13 and 19
    return swarm
