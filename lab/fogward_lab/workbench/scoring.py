"""Scores the nodes' models on rows that they never learn from."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.detectors.protocols import AveragesParameters
from fogward_lab.learning.classes import BINARY
from fogward_lab.learning.metrics import ClassifierMetrics, metrics_of, per_class_metrics
from fogward_lab.learning.streaming import UNSUPERVISED, probabilities_of
from fogward_lab.workbench.data import Rows
from fogward_lab.workbench.nodes import ROWS_AT_ONCE, Decider
from fogward_lab.workbench.results import INTERVAL_FIGURES
from fogward_lab.workbench.topologies import FixedModel

Figures = dict[str, float | None]


class FrozenDecider:
    """A node's model as it is now. Most detectors change as they decide, so it asks a copy."""

    classes: tuple[str, ...] = BINARY

    def __init__(self, decider: Decider) -> None:
        unchanging = isinstance(decider, FixedModel | AveragesParameters)
        self.name, self._decider = decider.name, decider if unchanging else deepcopy(decider)

    def probabilities(self, features: Array) -> Floats:
        parts = []
        for rows in np.split(features, range(ROWS_AT_ONCE, len(features), ROWS_AT_ONCE)):
            asked = deepcopy(self._decider) if self.name in UNSUPERVISED else self._decider
            parts.append(probabilities_of(self.name, asked.decide(rows.astype(float))))
        return np.concatenate(parts)


def score_each(deciders: Sequence[Decider], rows: Rows) -> list[ClassifierMetrics]:
    """Each one's figures. One that stands in the list several times is scored once."""
    distinct = {id(each): each for each in deciders}
    scored = {
        key: score(FrozenDecider(each).probabilities(rows.features), rows.attack)
        for key, each in distinct.items()
    }
    return [scored[id(each)] for each in deciders]


def score(probabilities: Floats, attack: Mask) -> ClassifierMetrics:
    return metrics_of(attack.astype(np.int64), probabilities, BINARY)


def figures_of(metrics: ClassifierMetrics) -> Figures:
    """The figures by name. Those of the attacks are None where the rows hold none."""
    unknown = () if metrics.per_class[BINARY[1]].rows else ("recall", "precision", "f1")
    return {name: None if name in unknown else getattr(metrics, name) for name in INTERVAL_FIGURES}


def mean_metrics(nodes: Sequence[ClassifierMetrics]) -> ClassifierMetrics:
    """The mean over nodes that were scored on the same rows, with the counts rounded."""
    confusion = np.mean([each.confusion for each in nodes], axis=0)
    rows, flagged = confusion.sum(axis=1).round(), confusion[:, 1].round()
    counts = np.column_stack([rows - flagged, flagged]).astype(int)
    means: dict[str, Any] = {
        name: float(np.mean([getattr(each, name) for each in nodes]))
        for name in INTERVAL_FIGURES
        if getattr(nodes[0], name) is not None
    }
    per_class = per_class_metrics(counts, BINARY)
    return replace(nodes[0], **means, per_class=per_class, confusion=counts.tolist())
