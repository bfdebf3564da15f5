import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.labelled_rows import LabelBuffer
from fogward_core.errors import InputError

DIMENSION, SIZE = 2, 256


@pytest.fixture
def buffer():
    return LabelBuffer(DIMENSION, SIZE)


def features_of(numbers):
    return np.array([[number, 1.0] for number in numbers]).reshape(-1, DIMENSION)


def add(buffer, numbers, attack=False, teacher=Teacher.FEEDBACK, surprising=False, weight=1.0):
    attack, weight, surprising = (np.full(len(numbers), x) for x in (attack, weight, surprising))
    buffer.add(features_of(numbers), attack, teacher, weight, surprising)


def held(buffer, *min_teacher):
    return sorted(
        (buffer.fair_sample(*min_teacher) if min_teacher else buffer.rows()).features[:, 0].tolist()
    )


def test_rows_come_back_with_their_label_and_weight(buffer):
    assert held(buffer) == []
    add(buffer, [1], weight=0.5)
    add(buffer, [2], attack=True, weight=2)
    add(buffer, [3], surprising=True, weight=3)
    add(buffer, [4], attack=True, surprising=True, weight=4)
    features, attack, weight = buffer.rows()
    assert set(zip(features[:, 0], attack, weight, strict=True)) == {
        (1, False, 0.5),
        (2, True, 2),
        (3, False, 3),
        (4, True, 4),
    }


@pytest.mark.parametrize("at_once", [1, 7, 98])
def test_the_newest_stay_in_a_fixed_number_of_bytes(buffer, at_once):
    for start in range(0, 98, at_once):
        add(buffer, range(start, start + at_once))
    kept = held(buffer)
    assert 1 < len(kept) < 98 and kept == list(range(98 - len(kept), 98))
    assert buffer.save()["shelf.features"].nbytes <= SIZE


def test_a_flood_of_dull_labels_displaces_no_surprise_and_no_other_class(buffer):
    add(buffer, [-1], surprising=True)
    add(buffer, [-2], attack=True)
    add(buffer, range(100))
    assert held(buffer)[:2] == [-2, -1]


def test_rows_can_be_limited_to_the_better_teachers(buffer):
    add(buffer, [1], teacher=Teacher.QUIET)
    add(buffer, [2], teacher=Teacher.OPERATOR)
    assert (held(buffer), held(buffer, Teacher.OPERATOR)) == ([1, 2], [2])


def test_removal_takes_only_that_teachers_label_of_that_row_and_its_likes(buffer):
    add(buffer, [0.1, 0.1, 2])
    add(buffer, [0.1], surprising=True)
    add(buffer, [0.1], attack=True, weight=2)
    add(buffer, [0.1], teacher=Teacher.OPERATOR, weight=3)
    buffer.remove(features_of([0.1, 77]), np.zeros(2, bool), Teacher.FEEDBACK)
    assert sorted(buffer.rows().weight) == [1, 2, 3] and held(buffer)[-1] == 2


def test_huge_features_stay_finite(buffer):
    add(buffer, [1e300, -1e300])
    assert np.isfinite(held(buffer)).tolist() == [True, True]


def test_a_loaded_buffer_carries_on_alike_and_shares_no_memory(buffer):
    add(buffer, range(21))
    state, before, loaded = buffer.save(), held(buffer), LabelBuffer(DIMENSION, SIZE)
    loaded.load(state)
    for each in (buffer, loaded):
        add(each, [50, 51])
    assert held(loaded) == held(buffer) != before
    loaded.load(state)
    assert held(loaded) == before


def test_a_negative_weight_is_refused(buffer):
    state = buffer.save()
    state["shelf.weight"][0, 0] = -1
    with pytest.raises(InputError, match="weight"):
        buffer.check(state)
