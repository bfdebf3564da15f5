"""Short names for the array types that pass between modules, and a few helpers.

The agent uses `distinct`, `quantiles` and `isin_sorted` in place of numpy's own functions, which
are slower on short arrays and load a megabyte of code for masked arrays.

Most batches are a few flows long, so what they cost is the number of numpy calls. On their path,
`np.count_nonzero(mask)` stands for `mask.any()`, which takes four times as long.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Tensors = dict[str, Array]

_MIN_VALUES_TO_ORDER = 128


def constant(value: float, dtype: DTypeLike = np.float64) -> Array:
    """A number as an array, which spares numpy the conversion that is a third of a short call."""
    array = np.array(value, dtype)
    array.flags.writeable = False
    return array


ZERO, ONE = constant(0), constant(1)


def find_sorted(keys: Array, wanted: Array) -> Ints:
    """The index of each wanted value in the sorted `keys`, or of a neighbour if it is not there.

    Many values are searched in order, which is twice as fast.
    """
    if len(wanted) < _MIN_VALUES_TO_ORDER:
        return keys[:-1].searchsorted(wanted)
    order, places = wanted.argsort(), np.empty(len(wanted), np.int64)
    places[order] = keys[:-1].searchsorted(wanted[order])
    return places


def isin_sorted(keys: Array, wanted: Array) -> Mask:
    """Whether each wanted value is one of the sorted `keys`."""
    return keys.searchsorted(wanted, "right") > keys.searchsorted(wanted, "left")


def distinct(values: Array) -> Array:
    """Each value once, in order."""
    ordered = values.copy()
    ordered.sort()
    if len(ordered) < 2:
        return ordered
    return ordered.compress(run_starts(ordered))


def run_starts(values: Array) -> Mask:
    """Which values differ from the one before. The first does."""
    starts = np.empty(len(values), bool)
    starts[:1] = True
    starts[1:] = values[1:] != values[:-1]
    return starts


def run_ends(starts: Mask) -> Mask:
    """The last row of each run, given the first."""
    return np.concatenate([starts[1:], starts[:1]])


def run_heads(starts: Mask) -> Ints:
    """For each row, the first row of its run."""
    return np.maximum.accumulate(np.arange(len(starts)) * starts)


def rows_where(mask: Array) -> Ints:
    """As `np.flatnonzero`, which takes four times as long on a short column."""
    return mask.nonzero()[0]


def inserted(places: Ints, *columns: tuple[Array, Array]) -> list[Array]:
    """`np.insert` of new values into each of several columns, at the same sorted places."""
    places = places + np.arange(len(places))
    is_old = np.ones(len(columns[0][0]) + len(places), bool)
    is_old[places] = False
    merged = []
    for old, new in columns:
        merged.append(both := np.empty(len(is_old), old.dtype))
        both[is_old], both[places] = old, new
    return merged


def quantiles(values: Array, *shares: float) -> list[float]:
    """The value below which each share of the values lie, by linear interpolation."""
    places = np.multiply(shares, len(values) - 1)
    found: list[float] = np.interp(places, np.arange(len(values)), np.sort(values)).tolist()
    return found
