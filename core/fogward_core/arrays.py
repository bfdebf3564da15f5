"""Short names for the array types that pass between modules, and three helpers that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Tensors = dict[str, Array]


def find_sorted(keys: Array, wanted: Array) -> Ints:
    """The index of each wanted value in the sorted `keys`, or of a neighbour if it is not there.

    The values are searched in order, which is twice as fast.
    """
    order, places = wanted.argsort(), np.empty(len(wanted), np.int64)
    places[order] = keys[:-1].searchsorted(wanted[order])
    return places


def isin_sorted(keys: Array, wanted: Array) -> Mask:
    """Whether each wanted value is one of the sorted `keys`."""
    return keys.searchsorted(wanted, "right") > keys.searchsorted(wanted, "left")


def ramp(values: Array, low: float, high: float) -> Floats:
    """Maps values to 0 up to `low`, and from there evenly to 1 at `high`."""
    return np.minimum(np.maximum((values - low) / (high - low), 0), 1)
