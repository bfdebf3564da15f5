"""Which rows train, validate and test, for each seed and fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fogward_core.errors import InputError
from fogward_lab.datasets.loading import with_same_columns
from fogward_lab.datasets.table import Table
from fogward_lab.preprocessing import folds, split

SHARES = 0.7, 0.1, 0.2
SHARES_WITHOUT_TEST = 0.9, 0.1
MIN_ROWS = 20


class Trial(NamedTuple):
    """One split of the rows, and the seed to train with."""

    training: Table
    validation: Table
    test: Table
    seed: int


@dataclass(frozen=True, slots=True, eq=False)
class Trials:
    """The splits of a table for each seed and fold, as an iterable of `Trial`.

    By default it is split 70/10/20 at random. With `test` or `folds`, a tenth of the training rows
    validates. The split comes before anything is fitted, and is the same for every detector.
    """

    rows: Table
    test: Table | None = None
    seeds: Sequence[int] = (0,)
    folds: int | None = None

    def __post_init__(self) -> None:
        if len(self.rows) < MIN_ROWS:
            raise InputError(f"training needs {MIN_ROWS} rows, and there are {len(self.rows)}")
        if self.test and (odd := set(self.rows.features) ^ set(self.test.features)):
            one = min(map(str, odd))
            raise InputError(f"the training and test files have different columns, such as {one!r}")

    def __len__(self) -> int:
        return len(self.seeds) * (self.folds or 1)

    def __iter__(self) -> Iterator[Trial]:
        for seed in self.seeds:
            if self.folds:
                pairs = folds(self.rows, self.folds, seed)
            elif self.test:
                rows, test = with_same_columns([self.rows, self.test])
                pairs = iter([(rows, test)])
            else:
                training, validation, test = split(self.rows, SHARES, seed)
                yield Trial(training, validation, test, seed)
                continue
            for rows, test in pairs:
                training, validation = split(rows, SHARES_WITHOUT_TEST, seed)
                yield Trial(training, validation, test, seed)

    def __str__(self) -> str:
        first, last = self.seeds[0], self.seeds[-1]
        seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
        if self.folds:
            return f"{self.folds} folds of {len(self.rows):,} rows, {seeds}"
        if self.test:
            return f"{len(self.rows):,} rows split 90/10 and {len(self.test):,} test rows, {seeds}"
        return f"{len(self.rows):,} rows split 70/10/20 at random, {seeds}"
