"""Which columns of a preprocessed matrix belong to which feature, and where to cut numbers."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from fogward_core.arrays import Array, Ints
from fogward_core.models.schema import Schema

_MAX_ROWS = 50_000  # that the cuts are chosen on
_MIN_ROWS_PER_BIN = 8


@dataclass(frozen=True, slots=True)
class ColumnLayout:
    """The columns of a preprocessed matrix, by the feature that they came from."""

    numbers: dict[str, int]
    categories: dict[str, list[int]]  # the one-hot columns of each

    @property
    def features(self) -> list[str]:
        return [*self.numbers, *self.categories]


def layout_of(names: list[str], schema: Schema) -> ColumnLayout:
    """Groups the columns by feature. One that is not one-hot is a number, as PCA's are."""
    owners = {f"{name}_{word}": name for name, words in schema.categories.items() for word in words}
    layout = ColumnLayout({}, {})
    for index, name in enumerate(names):
        if name in owners and (name not in schema.columns or name in layout.numbers):
            layout.categories.setdefault(owners[name], []).append(index)
        else:
            layout.numbers[name] = index
    return layout


def bin_edges(values: Array, targets: Ints, bins: int) -> Array:
    """Edges from the least value to the greatest, placed where they separate the classes best."""
    every = -(-len(values) // _MAX_ROWS)
    cuts = []
    if bins > 1:
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_leaf_nodes=bins,
            min_samples_leaf=_MIN_ROWS_PER_BIN,
            random_state=0,
        ).fit(values[::every, None], targets[::every])
        cuts = tree.tree_.threshold[tree.tree_.feature == 0]
    return np.unique(np.array([values.min(), *cuts, values.max()], np.float32))
