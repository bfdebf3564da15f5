"""An experiment's rows: read once, and then split and preprocessed for each seed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.errors import InputError
from fogward_lab.datasets.loading import files_of, load
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.learning.classes import BINARY, classes_of
from fogward_lab.learning.trials import SHARES, SHARES_WITHOUT_TEST, Trial, Trials
from fogward_lab.preprocessing import Preprocessing, Recipe
from fogward_lab.workbench.experiment import Experiment

LOADING_KEYS = {
    *("dataset", "train", "test", "captures", "label", "benign", "keep", "drop", "classes"),
    *("local", "sample"),
}


class Rows(NamedTuple):
    """Preprocessed rows, with their labels."""

    features: Array
    attack: Mask


class Categories(NamedTuple):
    """A word for each row, as an index into `names`."""

    codes: Ints
    names: list[str]


@dataclass(frozen=True, slots=True, eq=False)
class SplitData:
    """One seed's rows. Only `training` reaches the nodes, and only it shaped the preprocessing."""

    training: Rows
    validation: Rows
    test: Rows
    families: Categories  # of the training rows; the first is benign
    groups: Categories | None  # each training row's capture, or its value in the partition's column
    from_gateway: bool  # whether the features are a gateway's own

    @property
    def dimension(self) -> int:
        return int(self.training.features.shape[1])


class DataSource:
    """The files of an experiment, read into memory. `tell` hears what was left out of them."""

    def __init__(self, experiment: Experiment, tell: Callable[[str], None]) -> None:
        told = experiment.model_dump(
            include=LOADING_KEYS - {"dataset", "train", "test", "captures"}
        )
        options, name = Options(**told, tell=tell), experiment.dataset or "flows"
        self._node_names = list(experiment.captures)
        self._captures = [
            _grouped(load(name, file, options=options), node)
            for node, paths in experiment.captures.items()
            for file in files_of(name, paths).values()
        ]
        training = [
            *experiment.train,
            *(path for each in experiment.captures.values() for path in each),
        ]
        if both := files_of(name, training).keys() & files_of(name, experiment.test).keys():
            tell(f"{min(both).name} is both trained and tested on, which flatters every figure")
        if self._captures:
            self._rows = Table.joined(self._captures)
        else:
            options_with_column = replace(options, group=experiment.column)
            self._rows = load(name, *experiment.train, options=options_with_column)
        self._test = load(name, *experiment.test, options=options) if experiment.test else None

    def split(self, seed: int) -> SplitData:
        """Splits as `fogward evaluate` does. A capture is cut by time, and its end is the test."""
        trials = Trials(self._rows, self._test, [seed])
        training, validation, test, _ = (
            self._by_time(seed) if self._captures else next(iter(trials))
        )
        classes_of(training, multiclass=False)
        if not (len(validation) and len(test)):
            raise InputError("the files have too few rows to set some aside for the test")
        from_gateway = training.feature_version is not None
        preprocessing = Preprocessing(training, Recipe("none") if from_gateway else Recipe())
        parts = (Rows(preprocessing(each), each.attack) for each in (training, validation, test))
        trained, validated, tested = parts
        attacks = sorted(set(training.families[training.attack]))
        codes = np.where(
            training.attack, pd.Index(attacks).get_indexer(pd.Index(training.families)) + 1, 0
        )
        groups = None
        if training.groups is not None:
            names = self._node_names or sorted(set(training.groups))
            groups = Categories(pd.Index(names).get_indexer(pd.Index(training.groups)), names)
        families = Categories(codes, [BINARY[0], *attacks])
        return SplitData(trained, validated, tested, families, groups, from_gateway)

    def _by_time(self, seed: int) -> Trial:
        ends = np.cumsum(SHARES_WITHOUT_TEST if self._test else SHARES)[:-1]
        pieces = [
            [
                table[rows]
                for rows in np.split(np.arange(len(table)), (ends * len(table)).round().astype(int))
            ]
            for table in self._captures
        ]
        training, validation, *test = (Table.joined(each) for each in zip(*pieces, strict=True))
        return Trial(training, validation, self._test or test[0], seed)


def _grouped(table: Table, name: str) -> Table:
    return replace(table, groups=np.full(len(table), name, object))
