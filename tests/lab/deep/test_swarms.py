from dataclasses import replace

import numpy as np
import pytest

from fogward_lab.deep.swarms.benchmark import FUNCTIONS, SEARCHES, shifted_problem, sphere
from fogward_lab.deep.swarms.swarm import SearchProblem


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_search_beats_as_many_random_guesses(name):
    function, reach = FUNCTIONS[name]
    assert function(np.zeros((1, 10))) == pytest.approx(0)
    problem = shifted_problem(name, 150, seed=1)
    guesses = np.random.default_rng(0).uniform(-reach, reach, (151 * problem.size, 10))
    for search in SEARCHES.values():
        assert search(problem, 1).history[-1] < problem.cost(guesses).min() / 2


@pytest.mark.parametrize("search", SEARCHES.values())
def test_a_search_keeps_to_its_box_its_budget_and_its_seed(search):
    asked = []

    def slope(places):
        asked.append(places.copy())
        return places.sum(axis=1)

    problem = SearchProblem(slope, dimensions=3, reach=2, rounds=40)
    swarm = search(problem, 0)
    assert np.shape(asked) == (41, 30, 3) and np.abs(asked).max() <= 2
    assert swarm.history == sorted(swarm.history, reverse=True)
    assert swarm.best == pytest.approx([-2, -2, -2], abs=0.01)
    assert search(problem, 0).history == swarm.history


@pytest.mark.parametrize("search", SEARCHES.values())
def test_a_best_place_of_zero_is_kept_and_divides_nothing(search):
    problem = replace(SearchProblem(sphere, 4, 1), from_centre=True)
    with np.errstate(divide="raise", invalid="raise"):
        assert not search(problem, 0).best.any()
