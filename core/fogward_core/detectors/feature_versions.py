"""What lets a model from an earlier version of the features run on today's.

New features go after the old ones, so such a model reads only the first columns of each row.
"""

from fogward_core.arrays import Tensors
from fogward_core.detectors.trust import BENIGN, PREFIX
from fogward_core.features.scaling import DIMENSION, DIMENSION_BY_VERSION, FEATURE_VERSION

_VERSION_BY_DIMENSION = {dimension: version for version, dimension in DIMENSION_BY_VERSION.items()}


def version_of(dimension: int) -> int:
    """The version of the features that a detector of this dimension reads."""
    return _VERSION_BY_DIMENSION.get(dimension, FEATURE_VERSION)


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
