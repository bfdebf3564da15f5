"""From a table to numbers that a model can take. Everything is fitted on training rows only."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.errors import InputError
from fogward_core.models.preprocessing import Step, preprocess
from fogward_core.models.schema import Schema
from fogward_lab.datasets.table import Table
from fogward_lab.recipe import Recipe as Recipe
from fogward_lab.recipe import reducing_steps, scaling_steps

MAX_CATEGORIES = 150  # of one text column, as each becomes a column; UNSW-NB15 has 133 protocols

_CHUNK_ROWS = 2048
_DEFAULT_RECIPE = Recipe()
_NEIGHBOURS = 5  # of SMOTE


def split(table: Table, shares: tuple[float, ...], seed: int) -> list[Table]:
    """Random parts of those sizes, each with the same mix of classes, however rare some are."""
    random = np.random.default_rng(seed)
    rank = np.empty(len(table))
    for rows in pd.Series(table.classes).groupby(table.classes).indices.values():
        rank[rows] = (random.permutation(len(rows)) + random.random()) / len(rows)
    order = rank.argsort()
    cuts = (np.cumsum([0, *shares]) * len(table)).round().astype(int)
    return [table[random.permutation(order[start:end])] for start, end in pairwise(cuts)]


class Preprocessing:
    """The steps from a table to a matrix, fitted on training rows. Call it on any table.

    By default numbers get a signed logarithm and are scaled into [0, 1]; text becomes one-hot.

    A missing or infinite number becomes its column's median. A value beyond the training rows'
    range is clipped, and a word that is not among their commonest sets no column. Columns are
    selected by what they tell of `targets`, or else of whether a row is an attack.

    What is kept is `schema` and `steps`, as a model file holds them.
    """

    def __init__(
        self,
        training: Table,
        recipe: Recipe = _DEFAULT_RECIPE,
        targets: Array | None = None,
        seed: int = 0,
    ) -> None:
        frame, texts = training.features, training.texts
        words = {
            name: tuple(sorted(frame[name].value_counts().index[:MAX_CATEGORIES])) for name in texts
        }
        self.schema = Schema(tuple(frame.columns), words, training.feature_version)
        encoded = _encoded(training, self.schema)
        self.steps, self.names = scaling_steps(self.schema, encoded, recipe.scaling)
        if recipe.mutual_information or recipe.rfe or recipe.sequential or recipe.pca:
            wanted = training.attack if targets is None else targets
            more, self.names = reducing_steps(self(training), wanted, self.names, recipe, seed)
            self.steps += more

    def __call__(self, table: Table) -> Array:
        """A float32 row for each of the table's, with a column for each of `names`."""
        return preprocessed(table, self.schema, self.steps)


def preprocessed(table: Table, schema: Schema, steps: tuple[Step, ...]) -> Array:
    """Applies fitted steps to a table. It works in pieces, as each step makes a float64 copy."""
    encoded = _encoded(table, schema)
    matrix = np.empty((len(table), preprocess(steps, encoded[:0]).shape[1]), np.float32)
    for start in range(0, len(table), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        matrix[rows] = preprocess(steps, encoded[rows])
    return matrix


def _encoded(table: Table, schema: Schema) -> Array:
    """As `schema.encode`, but each distinct word is looked up once."""
    columns = np.empty((len(schema.columns), len(table)))
    for column, name in zip(columns, schema.columns, strict=True):
        if name in schema.categories:
            places, words = table.features[name].factorize(use_na_sentinel=False)
            column[:] = schema.encode_column(name, words)[places]
        else:
            column[:] = table.features[name]
    return columns.T


def folds(table: Table, count: int, seed: int) -> Iterator[tuple[Table, Table]]:
    """Each fold's other rows and its own. Every class is dealt out evenly."""
    # A fold without an attack would add a recall of 0 to the mean.
    if count > (sizes := np.bincount(table.attack, minlength=2)).min():
        raise InputError(
            f"{count} folds need as many benign rows and attacks, "
            f"and there are {sizes[0]} and {sizes[1]}"
        )
    order = np.random.default_rng(seed).permutation(len(table))
    for key in (table.classes, table.attack):
        order = order[key[order].argsort(kind="stable")]
    fold = np.empty(len(table), int)
    fold[order] = np.arange(len(table)) % count
    for each in range(count):
        yield table[fold != each], table[fold == each]


def oversampled(features: Array, targets: Ints, seed: int) -> tuple[Array, Ints]:
    """SMOTE fills each class up to the largest. One with too few rows for that stays as it is."""
    from imblearn.over_sampling import SMOTE  # only now, as it brings in scikit-learn

    sizes = np.bincount(targets)
    wanted = dict.fromkeys(np.flatnonzero(sizes > _NEIGHBOURS).tolist(), int(sizes.max()))
    more = SMOTE(sampling_strategy=wanted, k_neighbors=_NEIGHBOURS, random_state=seed)
    features, targets = more.fit_resample(features, targets)
    return features, targets


def balanced(features: Array, attack: Mask, seed: int) -> tuple[Array, Mask]:
    """As many rows in two equal classes: the larger is under-sampled, and SMOTE adds the rest."""
    from imblearn.under_sampling import RandomUnderSampler

    sizes = np.bincount(attack, minlength=2)
    if sizes.min() <= _NEIGHBOURS:
        raise InputError(
            f"balancing needs more than {_NEIGHBOURS} training rows of each class, "
            f"and there are {sizes[0]} benign ones and {sizes[1]} attacks"
        )
    larger = {int(sizes.argmax()): len(attack) // 2}
    fewer = RandomUnderSampler(sampling_strategy=larger, random_state=seed)
    features, labels = fewer.fit_resample(features, attack.astype(int))
    features, labels = oversampled(features, labels, seed)
    return features, labels.astype(bool)
