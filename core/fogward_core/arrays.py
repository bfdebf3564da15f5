"""Short names for the array types that pass between modules, and a few helpers.

The agent uses `distinct`, `quantiles` and `isin_sorted` in place of numpy's own functions, which
are slower on short arrays and load a megabyte of code for masked arrays.
"""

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


def distinct(values: Array) -> Array:
    """Each value once, in order."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def quantiles(values: Array, *shares: float) -> list[float]:
    """The value below which each share of the values lie, by linear interpolation."""
    places = np.multiply(shares, len(values) - 1)
    found: list[float] = np.interp(places, np.arange(len(values)), np.sort(values)).tolist()
    return found


def ramp(values: Array, low: float, high: float) -> Floats:
    """Maps values to 0 up to `low`, and from there evenly to 1 at `high`."""
    return np.minimum(np.maximum((values - low) / (high - low), 0), 1)
