"""Training, validation and test parts that share no row, of which the last two are balanced."""

import numpy as np

from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table
from fogward_lab.learning.trials import SHARES, SHARES_BESIDE_A_TEST
from fogward_lab.preprocessing import split

FEWEST = 50  # rows of each class


def distinct(table: Table) -> Table:
    """Or a row could be tested that was also trained on. The first of equal rows is kept."""
    return table[~table.features.duplicated().to_numpy()]


def require_both_classes(table: Table, name: object) -> None:
    benign, attacks = np.bincount(table.attack, minlength=2)
    if min(benign, attacks) < FEWEST:
        raise InputError(
            f"there are {benign:,} usable benign rows and {attacks:,} attacks in {name}; "
            f"the experiment needs {FEWEST} of each"
        )


def random_parts(table: Table, seed: int) -> list[Table]:
    """SMOTE balances the training part later, once it is scaled."""
    training, validation, test = split(table, SHARES, seed)
    return [training, halved(validation, seed), halved(test, seed)]


def parts_beside(table: Table, test: Table, seed: int) -> list[Table]:
    training, validation = split(table, SHARES_BESIDE_A_TEST, seed)
    return [training, halved(validation, seed), halved(test, seed)]


def halved(table: Table, seed: int) -> Table:
    """As many benign rows as attacks, by leaving some out. No row is made up."""
    return capped(table, np.bincount(table.attack, minlength=2).min(), seed)


def capped(table: Table, most: int, seed: int = 0) -> Table:
    """A random choice of at most that many benign rows, and that many attacks."""
    random = np.random.default_rng(seed)
    sides = (random.permutation(np.flatnonzero(table.attack == side)) for side in (False, True))
    return table[np.sort(np.concatenate([rows[:most] for rows in sides]))]
