from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("mealpy", reason="needs the extra `deep`")

from fogward_lab.deep.swarms.benchmark import FUNCTIONS, SEARCHES, shifted_problem, sphere
from fogward_lab.deep.swarms.swarm import SearchProblem

OWN = [SEARCHES[name] for name in ("BMUJFO", "blue monkey", "jellyfish")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_search_beats_as_many_random_guesses(name):
    function, reach = FUNCTIONS[name]
    assert function(np.zeros((1, 10))) == pytest.approx(0)
    problem = shifted_problem(name, 150, seed=1)
    guesses = np.random.default_rng(0).uniform(-reach, reach, (151 * problem.size, 10))
    for search in OWN:
        assert search(problem, 1).history[-1] < problem.cost(guesses).min() / 2


@pytest.mark.parametrize("search", OWN)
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
@pytest.mark.parametrize("rounds", [4, 5])
def test_all_searches_start_alike_and_evaluate_equally_often(search, rounds):
    asked = []

    def bowl(places):
        asked.extend(places.copy())
        return sphere(places - 1)

    problem = SearchProblem(bowl, dimensions=3, reach=2, size=12, rounds=rounds, from_centre=True)
    found = search(problem, 0)
    assert len(asked) == 12 * (rounds + 1) and np.abs(asked).max() <= 2
    assert np.array_equal(asked[:12], problem.starts(np.random.default_rng(0)))
    least = np.minimum.accumulate(sphere(np.array(asked) - 1))
    assert found.history == pytest.approx(least[11::12]) and least[-1] < least[11]
    assert sphere(found.best[None] - 1) == pytest.approx(least[-1])
    assert search(problem, 0).history == found.history


@pytest.mark.parametrize("search", OWN)
def test_a_best_place_of_zero_is_kept_and_divides_nothing(search):
    problem = replace(SearchProblem(sphere, 4, 1), from_centre=True)
    with np.errstate(divide="raise", invalid="raise"):
        assert not search(problem, 0).best.any()
