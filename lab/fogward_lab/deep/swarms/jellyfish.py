"""Jellyfish search, in which candidates follow the current early on, and each other later.

Chou and Truong, "A novel metaheuristic optimizer inspired by behavior of jellyfish in ocean"
(2021).

>>> bowl = SearchProblem(lambda x: ((x - 1) ** 2).sum(axis=1), dimensions=2, reach=5)
>>> jellyfish(bowl, seed=0).best.round(1)
array([1., 1.])
"""

import numpy as np

from fogward_lab.deep.swarms.swarm import MOTION, SearchProblem, Swarm

_SPREAD = 3  # beta


def jellyfish(problem: SearchProblem, seed: int) -> Swarm:
    swarm = Swarm(problem, seed)
    random, each = swarm.random, (problem.size, 1)
    for done in range(problem.rounds):
        time_control = np.abs((1 - done / problem.rounds) * random.uniform(-1, 1, each))
        current = swarm.best - _SPREAD * random.random(each) * swarm.positions.mean(axis=0)
        passive = MOTION * 2 * problem.reach * random.choice([-1, 1], swarm.positions.shape)
        other = random.permutation(problem.size)
        toward = np.sign(swarm.costs - swarm.costs[other])[:, None]
        active = toward * (swarm.positions[other] - swarm.positions)
        in_bloom = np.where(random.random(each) > 1 - time_control, passive, active)
        swarm.try_steps(swarm.rand() * np.where(time_control >= 0.5, current, in_bloom))
    return swarm
