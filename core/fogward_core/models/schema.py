"""The columns that a model was trained on, and whether a gateway has them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Floats
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION_BY_VERSION, FEATURE_VERSION, SCALES


@dataclass(frozen=True, slots=True)
class Schema:
    """The input columns of a model, and the categories of those that hold text."""

    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of text columns
    feature_version: int | None = None  # set if the columns are a gateway's, after `scale`

    def encode(self, column: Callable[[str], ArrayLike]) -> Floats:
        """The matrix that the first step takes, as in `encode(frame.__getitem__)`.

        A word becomes its index among its column's categories, and an unknown one their number.
        """
        return np.column_stack([self.encode_column(name, column(name)) for name in self.columns])

    def encode_column(self, name: str, cells: ArrayLike) -> Floats:
        if name not in self.categories:
            return np.asarray(cells, np.float64)
        index = {word: place for place, word in enumerate(self.categories[name])}
        words = np.asarray(cells, object).tolist()
        return np.array([index.get(word, len(index)) for word in words], np.float64)


_GATEWAY_BY_VERSION: dict[int | None, Schema] = {
    version: Schema(tuple(SCALES)[:dimension], {}, version)
    for version, dimension in DIMENSION_BY_VERSION.items()
}
GATEWAY = _GATEWAY_BY_VERSION[FEATURE_VERSION]


def require_gateway(schema: Schema) -> None:
    """Refuses columns other than a gateway's, of this version or an earlier one."""
    advice = "train it with `fogward train` on the data set `flows` or `generator`"
    if schema.feature_version not in (None, *_GATEWAY_BY_VERSION):
        raise InputError(
            f"the model was trained on version {schema.feature_version} of the gateway's "
            f"features, and this Fogward computes version {FEATURE_VERSION}: {advice}"
        )
    if schema != _GATEWAY_BY_VERSION.get(schema.feature_version):
        foreign = [name for name in schema.columns if name not in SCALES] or schema.columns
        some = ", ".join(repr(name[:40]) for name in foreign[:3])
        raise InputError(
            f"the model was trained on other features ({len(schema.columns)} columns, such as "
            f"{some}), not on the {len(SCALES)} that a gateway computes: {advice}"
        )
