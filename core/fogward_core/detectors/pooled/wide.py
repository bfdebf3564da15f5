"""The detector `pooled-wide`: `pooled` with twice the columns, for fleets with many labels.

docs/how-it-works.md says when to choose it. Its constants were chosen on seeds 100 and 101 of
`fogward experiment fleet`.
"""

from typing import ClassVar, Self

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.pooled.class_sums import require_possible, transformed
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.pooled.peer_sums import MAX_ORIGIN_WEIGHT
from fogward_core.detectors.trust import BENIGN, PREFIX, as_rows, validation_flows
from fogward_core.errors import InputError

ADDED_HINGES = 128
HINGE_DEVIATION = 0.5  # of their slopes and offsets

_MAPPED_AT_ONCE = 256  # flows


class WideMap(FeatureMap):
    """The feature map of `pooled`, followed by random hinges that pass near the origin.

    Most features of a flow are near 0. A hinge through a random point of the unit cube has most
    flows on one side, where it is only one more line.
    """

    @staticmethod
    def hinges_for(dimension: int) -> int:
        return FeatureMap.hinges_for(dimension) + ADDED_HINGES

    @classmethod
    def random(cls, dimension: int) -> Self:
        return cls.around(FeatureMap.random(dimension))

    @classmethod
    def around(cls, narrow: FeatureMap) -> Self:
        saved = narrow.save()
        # Every node must draw the same map, and only this generator's stream is frozen for good.
        random, shape = np.random.RandomState(3), (len(saved["slopes"]) + 1, ADDED_HINGES)
        added = random.normal(0, HINGE_DEVIATION, shape).round(4)
        return cls(np.hstack([saved["slopes"], added[:-1]]), np.r_[saved["offsets"], added[-1]])


class WidePooled(Pooled):
    """`pooled` over a wider map, with labels weighed so that the hard ones fill its sums.

    A label that the model agrees with weighs next to nothing, so the fit is spent near the border
    between the classes, as in boosting. All labels weigh less, so more of them fit under the caps.
    It shares, tests its peers and takes labels back as `pooled` does, and takes the same priors.
    """

    name: ClassVar[str] = "pooled-wide"
    map_type: ClassVar[type[FeatureMap]] = WideMap
    ridge: ClassVar[float] = 0.2
    min_weight: ClassVar[float] = 0.01
    miss_weight: ClassVar[float] = 6.0
    false_alarm_weight: ClassVar[float] = 4.0

    def __init__(
        self,
        dimension: int,
        prior: Tensors | None = None,
        max_own_weight: Floats = MAX_ORIGIN_WEIGHT,
    ) -> None:
        known = dimension_with(prior, dimension)
        if prior is not None and np.size(prior.get("offsets", ())) != WideMap.hinges_for(known):
            prior = widened_prior(prior, known)
        super().__init__(dimension, prior, max_own_weight)


def widened_prior(prior: Tensors, dimension: int) -> Tensors:
    """A prior of `pooled`, with sums over the added hinges too.

    The flows behind its sums are gone, but its validation flows are a sample of them. On those, an
    added hinge is a linear function of the old columns plus a remainder. The old sums give the sums
    of that function exactly, and the sample gives the remainder's. The remainder counts as telling
    nothing of the class, so the widened prior believes about what the narrow one does.
    """
    template = FeatureMap.blank(dimension)
    narrow = template.width
    expected = {**template.save(), "sums": np.zeros((2, narrow * (narrow + 1) // 2), np.float32)}
    require_like({name: prior[name] for name in prior if name in expected}, expected)
    require_possible(prior["sums"], narrow)
    if PREFIX + BENIGN not in prior:
        raise InputError(f"{WidePooled.name} needs a prior from `fogward prior`, with its flows")
    wide = WideMap.around(FeatureMap(prior["slopes"], prior["offsets"]))
    features, attack, _ = as_rows(validation_flows(prior, dimension), dimension)
    products = [_products(wide, features[attack == each]) for each in (False, True)]
    both = products[0] + products[1]
    linear = np.linalg.solve(both[:narrow, :narrow] + np.eye(narrow), both[:narrow])
    linear[:, :narrow] = np.eye(narrow)
    remainder = np.eye(wide.width)
    remainder[:narrow] -= linear
    sums = transformed(prior["sums"], linear)
    for row, each in zip(sums, products, strict=True):
        mean = remainder.T @ each @ remainder / max(each[0, 0], 1)
        row += row[0] * mean[np.triu_indices(wide.width)]
    return {**prior, **wide.save(), "sums": sums.astype(np.float32)}


def _products(feature_map: FeatureMap, features: Array) -> Floats:
    """The sum of φφᵀ over some flows."""
    products = np.zeros((feature_map.width, feature_map.width))
    for start in range(0, len(features), _MAPPED_AT_ONCE):
        mapped = feature_map(features[start : start + _MAPPED_AT_ONCE])
        products += mapped.T @ mapped
    return products
