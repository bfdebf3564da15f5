"""Labelled flows, kept so that a model can be rebuilt or a peer tested."""

from dataclasses import dataclass, fields
from typing import Self

from fogward_core.arrays import Array, Floats, Mask


@dataclass(frozen=True, slots=True, eq=False)
class Examples:
    id: Array
    attack: Mask
    context: Array  # float32, unscaled; its columns are fogward_core.features.context.CONTEXT
    teacher: Array  # values of Teacher
    weight: Floats  # what the teacher's word is worth

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))
