"""SHAP and LIME for any fitted Learner. Their cost is set by the options, not by the tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fogward_core.arrays import Array, Floats
from fogward_lab.datasets.table import Table
from fogward_lab.learning.protocol import Learner

LIME_BACKGROUND = 2000  # rows, from which it takes quartiles and how common each word is
LIME_SAMPLES = 1000  # near each row


@dataclass(frozen=True, slots=True, eq=False)
class Attribution:
    """How much each column added to a learner's verdict on each of some rows."""

    method: str  # SHAP or LIME
    rows: Table  # those that were explained
    probabilities: Floats  # of an attack, for each row
    values: Floats  # for each row and column, how far it moves that probability

    @property
    def importance(self) -> dict[str, float]:
        """Each column's mean absolute value, the greatest first."""
        return self._ranked(np.abs(self.values).mean(axis=0))

    def of_row(self, row: int) -> dict[str, float]:
        """Each column's signed effect on one row, the greatest in size first."""
        return self._ranked(self.values[row])

    def _ranked(self, values: Floats) -> dict[str, float]:
        titles = list(map(self.rows.title, self.rows.features.columns))
        return {titles[at]: float(values[at]) for at in np.argsort(-np.abs(values))}


class BlackBox:
    """A learner behind its preprocessing, as a function of numbers. A word is its index.

    So a text column counts as one, and selection or PCA hide no column's name.
    """

    def __init__(
        self, learner: Learner, training: Table, test: Table, background: int, rows: int, seed: int
    ) -> None:
        """Draws `background` rows from `training`, and `rows` to explain from `test`."""
        random = np.random.default_rng(seed)
        drawn = training[random.permutation(len(training))[:background]]
        self.rows = test[_both_classes(test, random)[:rows]]
        self._learner = learner
        frame = Table.joined([drawn, self.rows]).features
        self._columns = frame.columns
        self.words: dict[int, pd.Index] = {}
        matrix = np.empty(frame.shape)
        for place, (_, column) in enumerate(frame.items()):
            if pd.api.types.is_numeric_dtype(column):
                matrix[:, place] = column
            else:
                matrix[:, place], words = column.factorize(use_na_sentinel=False)
                self.words[place] = pd.Index(words)
        self.background, self.explained = matrix[: len(drawn)], matrix[len(drawn) :]

    def __call__(self, matrix: Array) -> Floats:
        """The probability of an attack of any class."""
        columns = {
            name: self.words[place][cells.astype(int)] if place in self.words else cells
            for place, (name, cells) in enumerate(zip(self._columns, matrix.T, strict=True))
        }
        untold = np.full(len(matrix), "")
        table = Table(pd.DataFrame(columns), untold, np.zeros(len(matrix), bool), untold)
        return 1 - self._learner.predict(table)[:, 0]

    def attribution(self, method: str, values: Array) -> Attribution:
        return Attribution(method, self.rows, self(self.explained), np.asarray(values, float))


def _both_classes(table: Table, random: np.random.Generator) -> Array:
    """Row numbers at random, with attacks and benign rows taking turns while both last."""
    order = random.permutation(len(table))
    attack = table.attack[order]
    turn = np.where(attack, attack.cumsum(), (~attack).cumsum() + 0.5)
    rows: Array = order[turn.argsort()]
    return rows


def explain_with_shap(
    learner: Learner,
    training: Table,
    explained: Table,
    *,
    rows: int = 20,
    background: int = 10,
    seed: int = 0,
) -> Attribution:
    """Kernel SHAP. A row's values add up to its probability less the background's mean.

    The learner is asked about `rows` * `background` * (2 * columns + 100) rows: 36,000 for NSL-KDD.
    """
    from shap import KernelExplainer

    model = BlackBox(learner, training, explained, background, rows, seed)
    samples = 2 * model.explained.shape[1] + 100
    callers = np.random.get_state()
    np.random.seed(seed % 2**32)  # shap draws from numpy's global generator
    try:
        explainer = KernelExplainer(model, model.background)
        # By default it would set all but ten columns to zero.
        values = explainer.shap_values(model.explained, nsamples=samples, l1_reg=False, silent=True)
    finally:
        np.random.set_state(callers)
    return model.attribution("SHAP", values)


def explain_with_lime(
    learner: Learner, training: Table, explained: Table, *, rows: int = 10, seed: int = 0
) -> Attribution:
    """A value is what having this row's word, or a number in its quartile, adds near that row.

    The learner is asked about `rows` * LIME_SAMPLES rows.
    """
    from lime.lime_tabular import LimeTabularExplainer

    model = BlackBox(learner, training, explained, LIME_BACKGROUND, rows, seed)
    finite = pd.DataFrame(model.background).where(np.isfinite(model.background))
    medians = finite.median().fillna(0).to_numpy()
    background, wanted = (
        np.where(np.isfinite(each), each, medians) for each in (model.background, model.explained)
    )
    explainer = LimeTabularExplainer(
        background,
        mode="regression",
        categorical_features=list(model.words),
        feature_selection="none",
        random_state=seed % 2**32,
    )
    values = np.zeros(wanted.shape)
    for found, row in zip(values, wanted, strict=True):
        explanation = explainer.explain_instance(row, model, num_samples=LIME_SAMPLES)
        for place, weight in explanation.as_map()[1]:  # 0 holds their negatives
            found[place] = weight
    return model.attribution("LIME", values)
