"""Labelled rows, whatever data set they come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from fogward_core.arrays import Array, Mask
from fogward_core.features.scaling import FEATURE_VERSION, SCALES


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """A data set in memory: a frame of features, and the labels of each row.

    Every loader gives one, and every learner is fitted and scored on them. Index it with row
    numbers or a mask to get another.
    """

    features: pd.DataFrame  # a column is text, or float64 with NaN and infinities as published
    classes: Array  # each row's class name
    attack: Mask
    families: Array  # a coarser class where the data set has one, or else the class again
    feature_version: int | None = None  # FEATURE_VERSION, if the features are a gateway's
    titles: Mapping[str, str] = field(default_factory=dict)  # by the plain names in `features`
    groups: Array | None = None  # each row's text in the column that `Options.group` names

    @property
    def texts(self) -> list[str]:
        """The columns that hold words."""
        return self.features.select_dtypes(exclude="number").columns.tolist()

    def title(self, column: str) -> str:
        """A column's name as its file spells it."""
        return self.titles.get(column, column)

    def __len__(self) -> int:
        return len(self.attack)

    def __getitem__(self, rows: Array) -> "Table":
        """By row numbers or by a mask."""
        features = self.features.iloc[rows].reset_index(drop=True)
        labels = self.classes[rows], self.attack[rows], self.families[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Table(features, *labels, self.feature_version, self.titles, groups)

    def head(self, rows: int) -> "Table":
        return self[np.arange(min(len(self), rows))]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(
            pd.concat([part.features for part in parts], ignore_index=True),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.attack for part in parts]),
            np.concatenate([part.families for part in parts]),
            parts[0].feature_version,
            parts[0].titles,
            np.concatenate(groups) if len(groups) == len(parts) else None,
        )


def gateway_table(features: Array, classes: Array, attack: Mask) -> Table:
    """A table of the rows that `fogward_core.features.scaling.scale` gave."""
    frame = pd.DataFrame(features.astype(float), columns=list(SCALES))
    return Table(frame, classes, attack, classes, FEATURE_VERSION)
