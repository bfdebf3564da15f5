from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table
from fogward_lab.preprocessing import (
    MAX_CATEGORIES,
    Preprocessing,
    Recipe,
    balanced,
    folds,
    oversampled,
    split,
)


def table(classes=None, **columns):
    features = pd.DataFrame(columns)
    classes = np.array(classes or ["benign"] * len(features), object)
    return Table(features, classes, classes != "benign", classes)


def test_only_the_training_rows_set_the_scale():
    training = table(size=[-9.0, 0, 9, 99], never=[np.nan] * 4, kind=["a", "b", "a", "a"])
    preprocessing = Preprocessing(training)
    later = table(size=[9.0, 1e300, np.inf, np.nan], never=[0.0] * 4, kind=["b", "new", "a", "a"])
    assert preprocessing.names == ["size", "never", "kind_a", "kind_b"]
    assert preprocessing(training)[:, 0] == pytest.approx([0, 1 / 3, 2 / 3, 1])
    expected = [[2 / 3, 0, 0, 1], [1, 0, 0, 0], [0.5, 0, 1, 0], [0.5, 0, 1, 0]]
    assert preprocessing(later) == pytest.approx(np.array(expected))


def test_a_number_too_large_to_square_leaves_the_others_their_z_scores():
    training = table(rate=[0.0, 1, 2, 1e300])
    scores = Preprocessing(training, Recipe("standard"))(training)[:, 0]
    assert scores[:3] == pytest.approx(-(3**-0.5)) and 0 < scores[3] < np.inf


def test_a_split_shares_out_every_row_once_and_every_class_evenly():
    whole = table(["benign"] * 900 + ["scan"] * 99 + ["rare"], row=np.arange(1000.0))
    parts = split(whole, (0.7, 0.1, 0.2), seed=1)
    assert [len(part) for part in parts] == [700, 100, 200]
    assert [Counter(part.classes)["scan"] for part in parts] == pytest.approx([70, 10, 20], abs=1)
    joined = Table.joined(parts)
    assert sorted(joined.features.row) == list(range(1000))
    assert (joined.attack == (joined.features.row >= 900)).all()
    assert split(whole, (0.7,), seed=1)[0].features.equals(parts[0].features)
    assert not split(whole, (0.7,), seed=2)[0].features.equals(parts[0].features)


def test_balancing_thins_one_class_and_fills_in_the_other():
    features, attack = np.arange(100.0)[:, None], np.arange(100) >= 90
    even, labels = balanced(features, attack, seed=0)
    assert np.bincount(labels).tolist() == [50, 50]
    assert set(even[~labels, 0]) < set(range(90))
    assert (even[labels].min(), even[labels].max(), len(np.unique(even[labels]))) == (90, 99, 50)
    with pytest.raises(InputError, match="there are 90 benign ones and 5 attacks"):
        balanced(features[:95], attack[:95], seed=0)


def test_smote_fills_every_class_that_has_enough_rows():
    features, targets = np.arange(43.0)[:, None], np.repeat([0, 1, 2], [30, 10, 3])
    more, labels = oversampled(features, targets, seed=0)
    assert np.bincount(labels).tolist() == [30, 30, 3]
    assert (more[labels == 1].min(), more[labels == 1].max()) == (30, 39)


def test_no_fold_is_left_without_an_attack():
    whole = table(["analysis"] * 2 + ["benign"] * 6 + ["scan"] * 2, row=np.arange(10.0))
    assert all(own.attack.any() for _, own in folds(whole, 4, seed=0))
    with pytest.raises(InputError, match="5 folds need as many benign rows and attacks"):
        list(folds(whole, 5, seed=0))


def test_each_row_is_tested_in_one_fold_and_trained_on_in_the_others():
    whole = table(["benign"] * 20 + ["scan"] * 4, row=np.arange(24.0))
    pairs = list(folds(whole, 4, seed=0))
    assert sorted(row for _, own in pairs for row in own.features.row) == list(range(24))
    for others, own in pairs:
        assert set(others.features.row) == set(range(24)) - set(own.features.row)
        assert own.attack.sum() == 1


def test_only_the_commonest_words_become_columns():
    words = [f"rare{number}" for number in range(1000)] + ["usual"] * 2
    names = Preprocessing(table(query=words)).names
    assert (len(names), names[-1]) == (MAX_CATEGORIES, "query_usual")


@pytest.mark.parametrize(
    ("recipe", "reference"),
    [
        (Recipe("min-max"), [MinMaxScaler(clip=True)]),
        (Recipe("standard"), [StandardScaler()]),
        (Recipe("standard", pca=2), [StandardScaler(), PCA(2)]),
        (Recipe("none"), ["passthrough"]),
    ],
)
def test_the_stored_steps_give_what_scikit_learn_gives(recipe, reference):
    numbers = np.random.default_rng(0).normal(5, [1, 10, 100], (2, 200, 3))
    training, later = (table(a=each[:, 0], b=each[:, 1], c=each[:, 2]) for each in numbers)
    expected = make_pipeline(*reference).fit(numbers[0]).transform(numbers[1])
    assert Preprocessing(training, recipe)(later) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("step", ["mutual_information", "rfe", "sequential"])
def test_selection_keeps_the_column_that_tells_the_label(step):
    noise, telling, more = np.random.default_rng(0).random((3, 200))
    classes = ["scan" if each > 0.5 else "benign" for each in telling]
    training = table(classes, noise=noise, telling=telling, more=more)
    assert Preprocessing(training, Recipe(**{step: 1})).names == ["telling"]
    assert Preprocessing(training, Recipe("log", 1, 1, sequential=1)).names == ["telling"]
    with pytest.raises(InputError, match="asks for 4 columns, and only 3 reach it"):
        Preprocessing(training, Recipe(**{step: 4}))


def test_sequential_selection_keeps_columns_that_tell_only_together():
    noise, first, second = np.random.default_rng(0).integers(2, size=(3, 200)).astype(float)
    classes = ["scan" if each else "benign" for each in first != second]
    training = table(classes, first=first, noise=noise, second=second)
    assert Preprocessing(training, Recipe(sequential=2)).names == ["first", "second"]
