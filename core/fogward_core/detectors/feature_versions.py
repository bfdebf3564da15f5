"""What carries a model, or a detector's state, over from an earlier version of the features.

New features go after the old ones. A prior or a model file reads only the first columns of each
row, and so keeps its basis. The state of a detector without a prior is widened.
"""

import re

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors.trust import BENIGN, PREFIX
from fogward_core.features.scaling import DIMENSION, DIMENSION_BY_VERSION, FEATURE_VERSION

_VERSION_BY_DIMENSION = {dimension: version for version, dimension in DIMENSION_BY_VERSION.items()}
_VERSION = re.compile(r"(?<=/features-)[0-9]{1,9}\b")


def version_of(dimension: int) -> int:
    """The version of the features that a detector of this dimension reads."""
    return _VERSION_BY_DIMENSION.get(dimension, FEATURE_VERSION)


def version_in(basis: str) -> int | None:
    """The version of the features that a basis names."""
    return int(found[0]) if (found := _VERSION.search(basis)) else None


def is_earlier(basis: str, than: str) -> bool:
    """Whether a basis is that of the same detector on an earlier version of the features."""
    old, new = version_in(basis), version_in(than)
    same_detector = basis.partition("/")[0] == than.partition("/")[0]
    return same_detector and old in DIMENSION_BY_VERSION and (old or 0) < (new or 0)


def widened(state: Tensors, basis: str, untaught: Tensors, new_basis: str) -> Tensors | None:
    """An earlier state, with the entries of `untaught` for the features that it lacks.

    It is None if the bases differ in more than their features, as when the prior has changed too.
    """
    if not is_earlier(basis, new_basis) or _VERSION.sub("", basis) != _VERSION.sub("", new_basis):
        return None
    known = DIMENSION_BY_VERSION[version_in(basis) or 0]
    added, wide = np.arange(known, DIMENSION), {}
    for name, template in untaught.items():
        old = state.get(name)
        if old is None or old.ndim != template.ndim:
            return None
        # An intercept comes after the features, so the new ones need not be last.
        places = [
            np.arange(new) if new == was or new < DIMENSION else np.delete(np.arange(new), added)
            for was, new in zip(old.shape, template.shape, strict=True)
        ]
        if tuple(map(len, places)) != old.shape:
            return None
        wide[name] = template.copy()
        wide[name][np.ix_(*places)] = old
    return wide


def dimension_with(prior: Tensors | None, dimension: int) -> int:
    """How many of `dimension` features a detector reads if it starts from `prior`.

    Padding an earlier prior with zeros would say that no benign flow has any of the new features.
    The first attack label would then turn the model against every flow that has one.
    """
    if not prior or dimension != DIMENSION:
        return dimension
    if "slopes" in prior:
        known = prior["slopes"].shape[:1]
    else:
        known = prior[PREFIX + BENIGN].shape[1:] if PREFIX + BENIGN in prior else ()
    return known[0] if known and known[0] in _VERSION_BY_DIMENSION else dimension
