from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fogward_core.detectors.registry import STREAMING_NAMES
from fogward_core.errors import InputError
from fogward_core.models.model_file import model_bytes, parse_model
from fogward_lab.datasets.table import Table
from fogward_lab.learning import classical
from fogward_lab.learning.evaluation import evaluate
from fogward_lab.learning.metrics import measure, metrics_of
from fogward_lab.learning.registry import CLASSICAL, make_learner
from fogward_lab.learning.saved import SavedLearner
from fogward_lab.learning.trials import Trials
from fogward_lab.recipe import Recipe
from tests.lab.learning.blobs import blobs

TRAINING, VALIDATION, TEST = blobs(400), blobs(40, seed=1), blobs(100, seed=2)
# The baseline takes no labels, and the bandits' rewards favour false alarms.
MIN_MCC = {"threshold": -1, **dict.fromkeys(("linucb", "hats", "fhats"), 0.5)}
UNSAVEABLE = "knn", "kernel-svm"
EVERY_STEP = Recipe("standard", mutual_information=5, rfe=4, pca=3, smote=True)


def made(name, recipe=None):
    learner = make_learner(name)
    learner.recipe = recipe or learner.recipe
    return learner


def reread(learner, multiclass=False):
    return SavedLearner(parse_model(model_bytes(learner.export())), "file", multiclass)


def blurred(table):
    """With wrong labels, so that trees grow deep and probabilities lie between 0 and 1."""
    rows = np.arange(len(table))
    rows[::5] = np.roll(rows[::5], 1)
    return replace(table[rows], features=table.features)


@pytest.mark.parametrize("name", [*STREAMING_NAMES, *CLASSICAL])
def test_a_detector_learns_and_scoring_does_not_change_it(name):
    learner = made(name).fit(TRAINING, VALIDATION)
    figures, probabilities = measure(learner, TEST)
    assert figures.mcc > MIN_MCC.get(name, 0.9)
    assert np.array_equal(learner.predict(TEST), probabilities)
    assert min(figures.latency_ms, figures.size_bytes) > 0


@pytest.mark.parametrize(
    ("name", "multiclass"),
    [(name, False) for name in STREAMING_NAMES]
    + [(name, each) for name in CLASSICAL if name not in UNSAVEABLE for each in (False, True)],
)
def test_a_saved_model_scores_as_the_fitted_one_does(name, multiclass):
    learner = made(name).fit(blurred(blobs(120)), VALIDATION, multiclass=multiclass)
    rows = Table.joined([blobs(120), TEST])
    assert np.abs(reread(learner, multiclass).predict(rows) - learner.predict(rows)).max() < 1e-4


@pytest.mark.parametrize("name", ["boosting", "decision-tree"])
def test_a_saved_tree_keeps_neighbouring_floats_apart(name):
    sizes = pd.DataFrame({"size": np.where(TRAINING.attack, 2.0**23 + 2, 2.0**23 + 1)})
    table = replace(TRAINING, features=sizes)
    learner = made(name, Recipe("none")).fit(table, table)
    assert np.array_equal(reread(learner).predict(table).argmax(axis=1), table.attack)


def test_the_kernel_svm_trains_on_a_sample_that_has_every_class(monkeypatch):
    monkeypatch.setattr(classical, "MAX_KERNEL_ROWS", 1)
    estimator = made("kernel-svm").fit(TRAINING, VALIDATION, multiclass=True).estimator
    assert len(estimator.classes_) == 3 and estimator.shape_fit_[0] <= 4


def test_trees_that_found_no_split_can_be_saved():
    learner = made("boosting").fit(blobs(20), VALIDATION)
    assert reread(learner).predict(TEST) == pytest.approx(0.5)


def test_a_saved_model_holds_its_preprocessing_and_finds_its_columns_by_name():
    learner = made("decision-tree", EVERY_STEP).fit(TRAINING, VALIDATION, multiclass=True)
    shuffled = replace(TEST, features=TEST.features.iloc[:, ::-1].assign(more=1.0))
    assert np.array_equal(reread(learner, True).predict(shuffled), learner.predict(TEST))
    assert np.array_equal(reread(learner).predict(TEST)[:, 0], learner.predict(TEST)[:, 0])


def test_no_row_but_the_training_rows_shapes_a_model():
    make = partial(made, "logistic-regression", EVERY_STEP)
    found = evaluate(make, Trials(TRAINING, TEST))
    wild = replace(blurred(TEST), features=TEST.features.assign(size=1e9, service="new"))
    others = evaluate(make, Trials(TRAINING, wild)).learner, make().fit(found.trial.training, wild)
    assert {model_bytes(each.export()) for each in others} == {model_bytes(found.learner.export())}


@pytest.mark.parametrize(("seeds", "folds"), [([0, 1], None), ([0], 4)])
def test_the_parts_of_a_trial_share_no_row(seeds, folds):
    tested = []
    for *parts, _ in (trials := Trials(TRAINING, seeds=seeds, folds=folds)):
        assert sorted(Table.joined(parts).features.ports) == sorted(TRAINING.features.ports)
        tested.append(frozenset(parts[2].features.ports))
    assert len(set(tested)) == len(trials) == len(seeds) * (folds or 1)


@pytest.mark.parametrize("count", [2, 4])
def test_the_figures_are_those_of_scikit_learn(count):
    random = np.random.default_rng(0)
    truth = random.integers(count, size=300)
    probabilities = random.dirichlet(np.ones(count), 300) * 0.8 + 0.2 * np.eye(count)[truth]
    found, verdicts = metrics_of(truth, probabilities, "abcd"[:count]), probabilities.argmax(axis=1)
    average = "binary" if count == 2 else "macro"
    expected = (
        metrics.accuracy_score(truth, verdicts),
        *metrics.precision_recall_fscore_support(truth, verdicts, average=average)[:3],
        np.mean(verdicts[truth == 0] > 0),
        metrics.roc_auc_score(truth > 0, 1 - probabilities[:, 0]),
        metrics.average_precision_score(truth > 0, 1 - probabilities[:, 0]),
        metrics.matthews_corrcoef(truth, verdicts),
    )
    assert astuple(found)[:8] == pytest.approx(expected)
    assert found.confusion == metrics.confusion_matrix(truth, verdicts).tolist()


def test_a_family_that_training_lacks_is_missed_and_one_class_has_no_curve():
    learner = made("decision-tree")
    learner.fit(TRAINING[TRAINING.classes != "flood"], VALIDATION, multiclass=True)
    figures, _ = measure(learner, TEST[TEST.attack])
    recalls = {name: each.recall for name, each in figures.per_class.items()}
    assert recalls == {"benign": 0, "scan": 1, "flood": 0}
    assert (figures.accuracy, figures.auroc, figures.false_positive_rate) == (0.5, None, None)


def test_training_needs_both_classes():
    with pytest.raises(InputError, match="there is no benign row among the labels 'flood', 'scan'"):
        made("pooled").fit(TRAINING[TRAINING.attack], VALIDATION)
