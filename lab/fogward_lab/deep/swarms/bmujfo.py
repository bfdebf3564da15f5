"""Blue monkey updated jellyfish optimisation: section 3.1.3 of the paper in `deep/hybrid.py`.

It is blue monkey optimisation in which the young also move at random, and some adults drift like
jellyfish. Both additions fade as the rounds pass.

>>> bowl = SearchProblem(lambda x: ((x - 1) ** 2).sum(axis=1), dimensions=2, reach=5)
>>> bmujfo(bowl, seed=0).best.round(1)
array([1., 1.])
"""

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.deep.swarms.blue_monkey import INERTIA, MonkeySwarm
from fogward_lab.deep.swarms.swarm import MOTION, SearchProblem, Swarm

_MIN_DIVISOR = 1e-12


def bmujfo(problem: SearchProblem, seed: int) -> Swarm:
    swarm = MonkeySwarm(problem, seed)
    drift = MOTION * 2 * problem.reach
    for done in range(problem.rounds):
        left = 1 - done / problem.rounds  # the jellyfish's time control
        bound = drift * left**2
        swarm.promote()
        swarm.follow_leaders()
        brownian = swarm.random.normal(0, bound, swarm.rates.shape)
        swarm.rates[swarm.young] += brownian[swarm.young]  # equation 20
        drifting = ~swarm.young & (swarm.random.random(problem.size) < left / 2)
        jellyfish_steps = np.clip(_equation_17(swarm, drift), -bound, bound)
        swarm.try_steps(swarm.rand() * np.where(drifting[:, None], jellyfish_steps, swarm.rates))
    return swarm


def _equation_17(swarm: MonkeySwarm, drift: float) -> Floats:
    """The jellyfish's step. Its divisor is zero for the leader, and where `best` has a zero."""
    divisor = swarm.weight_gaps() * swarm.rand() * swarm.best * swarm.rand()
    divisor = np.copysign(np.maximum(np.abs(divisor), _MIN_DIVISOR), divisor)
    return np.asarray(-(drift - INERTIA * swarm.rates) / divisor)
