"""The choices in preprocessing, and the steps that are fitted for them.

scikit-learn is imported only where a choice needs it, as it costs two seconds and 130 MB.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.bounds import MAX_FEATURE
from fogward_core.errors import InputError
from fogward_core.models.preprocessing import (
    Affine,
    Clip,
    Fill,
    Indicate,
    Project,
    Select,
    SignedLog,
    Step,
)
from fogward_core.models.schema import Schema

SCALINGS = "log", "min-max", "standard", "none"
MAX_SELECTION_ROWS = 20_000
_MIN_SPREAD = 10 * np.finfo(float).eps  # below it a column is constant, as in scikit-learn
_MAX_SEQUENTIAL_ROWS = 2_000  # to fit on, as there is a tree for each column at each step
_MAX_UNSCALED = 1e18  # its square is still a float32
_MAX_STANDARDISED = 1e140  # a sum of such squares is still a float64


@dataclass(frozen=True, slots=True)
class Recipe:
    """Which preprocessing to do, in this order. A count is of the columns that its step leaves."""

    scaling: str = "log"  # one of SCALINGS
    mutual_information: int | None = None
    rfe: int | None = None
    sequential: int | None = field(default=None, kw_only=True)
    pca: int | None = None
    smote: bool = False  # it adds training rows, so `Learner.fit` does it

    def __post_init__(self) -> None:
        if self.scaling not in SCALINGS:
            known = ", ".join(SCALINGS)
            raise InputError(f"no scaling is called {self.scaling!r}; choose from {known}")


def scaling_steps(
    schema: Schema, encoded: Floats, scaling: str
) -> tuple[tuple[Step, ...], list[str]]:
    """The steps, and the columns that they give: the numbers, then one for each word."""
    if scaling == "none" and schema.feature_version is not None:
        return (), list(schema.columns)  # a gateway's features are finite and bounded already
    is_number = np.array([name not in schema.categories for name in schema.columns])
    steps: list[Step] = []
    if scaling == "log":
        steps.append(SignedLog(is_number))
    filled, medians = encoded.copy("F"), np.zeros(len(is_number))
    for at, column in enumerate(filled.T):  # one at a time, as each step makes a copy
        if scaling == "log":
            column[:] = SignedLog(is_number[at])(column)
        if (finite := np.isfinite(column)).any():
            medians[at] = np.median(column[finite])
        column[~finite] = medians[at]
    scale, offset, low, high = _scaled(filled, scaling)
    steps += [
        Fill(medians),
        Affine(np.where(is_number, scale, 1), np.where(is_number, offset, 0)),
        Clip(np.where(is_number, low, -np.inf), np.where(is_number, high, np.inf)),
    ]
    spread = [(int(at), np.nan, schema.columns[at]) for at in np.flatnonzero(is_number)] + [
        (at, index, f"{name}_{word}")
        for at, name in enumerate(schema.columns)
        for index, word in enumerate(schema.categories.get(name, ()))
    ]
    places, values, names = zip(*spread, strict=True)
    if schema.categories:
        steps += [Select(np.array(places)), Indicate(np.array(values, float))]
    return tuple(steps), list(names)


def reducing_steps(
    matrix: Array, targets: Array, names: list[str], recipe: Recipe, seed: int
) -> tuple[tuple[Step, ...], list[str]]:
    """Selection, then PCA, and the columns that they leave."""
    from sklearn.decomposition import PCA
    from sklearn.feature_selection import (
        RFE,
        SelectKBest,
        SequentialFeatureSelector,
        mutual_info_classif,
    )
    from sklearn.model_selection import ShuffleSplit
    from sklearn.tree import DecisionTreeClassifier

    left = len(names)
    for step in ("mutual_information", "rfe", "sequential", "pca"):
        if (count := getattr(recipe, step) or left) > left:
            option = f"--{step.replace('_', '-')}"
            raise InputError(f"{option} asks for {count} columns, and only {left} reach it")
        left = count
    rows = np.random.default_rng(seed).permutation(len(matrix))[:MAX_SELECTION_ROWS]
    selectors = []
    if recipe.mutual_information:
        information = partial(mutual_info_classif, random_state=seed)
        selectors.append(SelectKBest(information, k=recipe.mutual_information))
    tree = DecisionTreeClassifier(random_state=seed)
    if recipe.rfe and (recipe.mutual_information or len(names)) > 1:  # it refuses a lone column
        selectors.append(RFE(tree, n_features_to_select=recipe.rfe, step=0.05))
    offered = recipe.rfe or recipe.mutual_information or len(names)
    if recipe.sequential and recipe.sequential < offered:  # it refuses to keep them all
        fitted_rows = min(len(rows) // 2, _MAX_SEQUENTIAL_ROWS)
        sequential = SequentialFeatureSelector(
            tree,
            n_features_to_select=recipe.sequential,
            direction="forward" if recipe.sequential <= offered / 2 else "backward",  # fewer steps
            cv=ShuffleSplit(1, train_size=fitted_rows, random_state=seed),
        )
        selectors.append(sequential)
    kept = np.arange(len(names))
    for selector in selectors:
        kept = kept[selector.fit(matrix[np.ix_(rows, kept)], targets[rows]).get_support()]
    if not recipe.pca:
        return (Select(kept),), [names[at] for at in kept]
    if recipe.pca > len(matrix):
        raise InputError(f"--pca asks for {recipe.pca} components of {len(matrix)} training rows")
    pca = PCA(recipe.pca, random_state=seed).fit(matrix[:, kept].astype(float))
    project = Project(pca.components_.T, -pca.mean_ @ pca.components_.T)
    return (Select(kept), project), pca.get_feature_names_out().tolist()


def _scaled(numbers: Floats, scaling: str) -> tuple[Floats | float, Floats | float, float, float]:
    """The scale, the offset, and the bounds of the result."""
    if scaling == "none":
        return 1, 0, -_MAX_UNSCALED, _MAX_UNSCALED
    if scaling == "standard":
        from sklearn.preprocessing import StandardScaler

        normal = StandardScaler().fit(numbers.clip(-_MAX_STANDARDISED, _MAX_STANDARDISED))
        return 1 / normal.scale_, -normal.mean_ / normal.scale_, -MAX_FEATURE, MAX_FEATURE
    spread = np.ptp(numbers, axis=0)
    scale = 1 / np.where(spread < _MIN_SPREAD, 1, spread)
    return scale, 0 - numbers.min(axis=0) * scale, 0, 1
