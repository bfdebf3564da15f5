"""What a learner tells apart: benign from attack, or each family from the others."""

import numpy as np
import pandas as pd

from fogward_core.arrays import Ints
from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table

BINARY = "benign", "attack"
MAX_CLASSES = 100


def classes_of(training: Table, multiclass: bool) -> tuple[str, ...]:
    """The names of the classes. The first is always `benign`, whatever the data set calls it."""
    if training.attack.all() or not training.attack.any():
        lacking = "benign" if training.attack.any() else "attack"
        labels = ", ".join(map(ascii, sorted(set(training.classes))[:10]))
        raise InputError(
            f"training needs both benign and attack rows, and there is no {lacking} row "
            f"among the labels {labels}; for a `csv` file, --benign says which are no attack"
        )
    if not multiclass:
        return BINARY
    families = sorted(set(training.families[training.attack]))
    if BINARY[0] in families:
        raise InputError(f"the label {BINARY[0]!r} counts as an attack; name it with --benign too")
    if len(families) >= MAX_CLASSES:
        raise InputError(f"the labels name {len(families) + 1} classes; the most is {MAX_CLASSES}")
    return BINARY[0], *families


def targets(table: Table, classes: tuple[str, ...]) -> Ints:
    """Each row's index into `classes`, or -1 for an attack of a family that is not among them."""
    if classes == BINARY:
        return table.attack.astype(np.int64)
    found = pd.Index(classes[1:]).get_indexer(pd.Index(table.families))
    return np.where(table.attack, np.where(found < 0, -1, found + 1), 0)
