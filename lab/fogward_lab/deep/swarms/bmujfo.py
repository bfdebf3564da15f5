"""Blue monkey updated jellyfish optimisation: section 3.1.3 of the hybrid paper."""

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.deep.swarms.blue_monkey import INERTIA, MonkeySwarm
from fogward_lab.deep.swarms.swarm import MOTION, SearchProblem, Swarm

_MIN_DIVISOR = 1e-12


def bmujfo(problem: SearchProblem, seed: int) -> Swarm:
    troop = MonkeySwarm(problem, seed)
    drift = MOTION * 2 * problem.reach
    for done in range(problem.rounds):
        left = 1 - done / problem.rounds  # the jellyfish's time control
        bound = drift * left**2
        troop.promote()
        troop.follow_leaders()
        brownian = troop.random.normal(0, bound, troop.rates.shape)
        troop.rates[troop.young] += brownian[troop.young]  # equation 20
        drifting = ~troop.young & (troop.random.random(problem.size) < left / 2)
        jellyfish_steps = np.clip(_equation_17(troop, drift), -bound, bound)
        troop.attempt(troop.chance() * np.where(drifting[:, None], jellyfish_steps, troop.rates))
    return troop


def _equation_17(troop: MonkeySwarm, drift: float) -> Floats:
    """Its divisor is zero for the leader, and wherever the best place has a zero."""
    divisor = troop.weight_gaps() * troop.chance() * troop.best * troop.chance()
    divisor = np.copysign(np.maximum(np.abs(divisor), _MIN_DIVISOR), divisor)
    return np.asarray(-(drift - INERTIA * troop.rates) / divisor)
