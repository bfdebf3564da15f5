import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.labelled_rows import LabelBuffer
from fogward_core.errors import InputError

DIMENSION, SIZE = 2, 256


@pytest.fixture
def shelf():
    return LabelBuffer(DIMENSION, SIZE)


def features_of(numbers):
    return np.array([[number, 1.0] for number in numbers]).reshape(-1, DIMENSION)


def add(shelf, numbers, attack=False, teacher=Teacher.FEEDBACK, surprising=False, weight=1.0):
    attack, weight, surprising = (np.full(len(numbers), x) for x in (attack, weight, surprising))
    shelf.add(features_of(numbers), attack, teacher, weight, surprising)


def held(shelf, *least_teacher):
    return sorted(
        (shelf.fair_sample(*least_teacher) if least_teacher else shelf.rows())
        .features[:, 0]
        .tolist()
    )


def test_rows_come_back_with_their_label_and_weight(shelf):
    assert held(shelf) == []
    add(shelf, [1], weight=0.5)
    add(shelf, [2], attack=True, weight=2)
    add(shelf, [3], surprising=True, weight=3)
    add(shelf, [4], attack=True, surprising=True, weight=4)
    features, attack, weight = shelf.rows()
    assert set(zip(features[:, 0], attack, weight, strict=True)) == {
        (1, False, 0.5),
        (2, True, 2),
        (3, False, 3),
        (4, True, 4),
    }


@pytest.mark.parametrize("at_once", [1, 7, 98])
def test_the_newest_stay_in_a_fixed_number_of_bytes(shelf, at_once):
    for start in range(0, 98, at_once):
        add(shelf, range(start, start + at_once))
    kept = held(shelf)
    assert 1 < len(kept) < 98 and kept == list(range(98 - len(kept), 98))
    assert shelf.save()["shelf.features"].nbytes <= SIZE


def test_a_flood_of_dull_labels_displaces_no_surprise_and_no_other_class(shelf):
    add(shelf, [-1], surprising=True)
    add(shelf, [-2], attack=True)
    add(shelf, range(100))
    assert held(shelf)[:2] == [-2, -1]


def test_rows_can_be_limited_to_the_better_teachers(shelf):
    add(shelf, [1], teacher=Teacher.QUIET)
    add(shelf, [2], teacher=Teacher.OPERATOR)
    assert (held(shelf), held(shelf, Teacher.OPERATOR)) == ([1, 2], [2])


def test_removal_takes_only_that_teachers_label_of_that_row_and_its_likes(shelf):
    add(shelf, [0.1, 0.1, 2])
    add(shelf, [0.1], surprising=True)
    add(shelf, [0.1], attack=True, weight=2)
    add(shelf, [0.1], teacher=Teacher.OPERATOR, weight=3)
    shelf.remove(features_of([0.1, 77]), np.zeros(2, bool), Teacher.FEEDBACK)
    assert sorted(shelf.rows().weight) == [1, 2, 3] and held(shelf)[-1] == 2


def test_huge_features_stay_finite(shelf):
    add(shelf, [1e300, -1e300])
    assert np.isfinite(held(shelf)).tolist() == [True, True]


def test_a_loaded_shelf_carries_on_alike_and_shares_no_memory(shelf):
    add(shelf, range(21))
    state, before, loaded = shelf.save(), held(shelf), LabelBuffer(DIMENSION, SIZE)
    loaded.load(state)
    for each in (shelf, loaded):
        add(each, [50, 51])
    assert held(loaded) == held(shelf) != before
    loaded.load(state)
    assert held(loaded) == before


def test_a_negative_weight_is_refused(shelf):
    state = shelf.save()
    state["shelf.weight"][0, 0] = -1
    with pytest.raises(InputError, match="weight"):
        shelf.check(state)
