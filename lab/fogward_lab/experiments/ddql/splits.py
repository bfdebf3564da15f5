"""Training, validation and test parts that share no row, of which the last two are balanced."""

import numpy as np

from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table
from fogward_lab.learning.trials import SHARES, SHARES_WITHOUT_TEST
from fogward_lab.preprocessing import split

MIN_ROWS = 50  # rows of each class


def distinct(table: Table) -> Table:
    """The table without repeated rows, which could otherwise be both trained on and tested."""
    return table[~table.features.duplicated().to_numpy()]


def require_both_classes(table: Table, name: object) -> None:
    benign, attacks = np.bincount(table.attack, minlength=2)
    if min(benign, attacks) < MIN_ROWS:
        raise InputError(
            f"there are {benign:,} usable benign rows and {attacks:,} attacks in {name}; "
            f"the experiment needs {MIN_ROWS} of each"
        )


def random_parts(table: Table, seed: int) -> list[Table]:
    """A random split. SMOTE balances the training part later, once it is scaled."""
    training, validation, test = split(table, SHARES, seed)
    return [training, undersampled(validation, seed), undersampled(test, seed)]


def parts_with_test(table: Table, test: Table, seed: int) -> list[Table]:
    training, validation = split(table, SHARES_WITHOUT_TEST, seed)
    return [training, undersampled(validation, seed), undersampled(test, seed)]


def undersampled(table: Table, seed: int) -> Table:
    """As many benign rows as attacks, by leaving some out. No row is made up."""
    return capped(table, np.bincount(table.attack, minlength=2).min(), seed)


def capped(table: Table, limit: int, seed: int = 0) -> Table:
    """A random choice of at most that many benign rows, and that many attacks."""
    random = np.random.default_rng(seed)
    sides = (random.permutation(np.flatnonzero(table.attack == side)) for side in (False, True))
    return table[np.sort(np.concatenate([rows[:limit] for rows in sides]))]
