"""The fitted scikit-learn baselines, as ONNX graphs that give the same probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.naive_bayes import GaussianNB

from fogward_core.arrays import Floats
from fogward_lab.learning.graphs import Tree, dense_graph, trees_graph


def graph_of(fitted: Any) -> bytes:
    """Converts by skl2onnx, except for the three kinds of model that it serves badly."""
    match fitted:
        case GaussianNB():  # in skl2onnx's float32, a far row's probabilities do not add up to 1
            mean, variance = fitted.theta_.astype(float), fitted.var_.astype(float)
            constants = -(np.log(2 * np.pi * variance) + mean**2 / variance).sum(axis=1) / 2
            weights = np.hstack([mean / variance, -0.5 / variance]).T
            return dense_graph([(weights, constants + np.log(fitted.class_prior_))], squares=True)
        case HistGradientBoostingClassifier():  # skl2onnx may round a threshold past a value
            start = _logits(fitted._baseline_prediction[0])
            return trees_graph(_boosted(fitted), fitted.n_features_in_, start)
        case RandomForestClassifier() | ExtraTreesClassifier() | VotingClassifier():
            # skl2onnx stores every zero of every leaf, which would outgrow a model file sooner.
            return trees_graph(_averaged(fitted, 1.0), fitted.n_features_in_)
    from skl2onnx import to_onnx  # slow to load

    row, opsets = np.zeros((1, fitted.n_features_in_), np.float32), {"": 18, "ai.onnx.ml": 3}
    model = to_onnx(fitted, row, name="fogward", target_opset=opsets, options={"zipmap": False})
    del model.graph.output[0]  # the label, as a model file gives only probabilities
    return bytes(model.SerializeToString())


def _logits(margins: Floats) -> Floats:
    """With two classes scikit-learn keeps one margin: the second class's over the first."""
    return np.insert(margins, 0, 0, axis=-1) if margins.shape[-1] == 1 else margins


def _averaged(fitted: Any, weight: float) -> Iterator[Tree]:
    if hasattr(fitted, "estimators_"):
        for member in fitted.estimators_:
            yield from _averaged(member, weight / len(fitted.estimators_))
    else:
        tree = fitted.tree_
        children = tree.children_left, tree.children_right
        yield Tree(tree.feature, tree.threshold, *children, weight * tree.value[:, 0])


def _boosted(fitted: Any) -> Iterator[Tree]:
    """scikit-learn has no public view of these trees. A test compares the scores."""
    for predictors in fitted._predictors:
        for predictor, its_class in zip(predictors, np.eye(len(predictors)), strict=True):
            nodes = predictor.nodes
            split = nodes["feature_idx"], nodes["num_threshold"], nodes["left"], nodes["right"]
            yield Tree(*split, _logits(np.outer(nodes["value"], its_class)))
