"""Rows of non-negative numbers in two bytes each."""

import numpy as np

from fogward_core.arrays import Array, Ints, constant

_DROPPED_BITS = 13  # of a float32's 23
_ZERO = int(np.float32(2**-20).view(np.int32))
_MAX_CODE = _ZERO + (2**16 - 1 << _DROPPED_BITS)
_VALUES = ((np.arange(2**16, dtype=np.int32) << _DROPPED_BITS) + _ZERO).view(np.float32)
_VALUES[0] = 0
_LOWEST, _HIGHEST = constant(_ZERO, np.int32), constant(_MAX_CODE, np.int32)
_ROUNDING = constant(2**_DROPPED_BITS // 2 - _ZERO, np.int32)
_SHIFT = constant(_DROPPED_BITS, np.int32)
_CACHE_LINE = 32  # codes


class PackedRows:
    """A matrix of non-negative numbers that takes two bytes for each.

    It keeps 11 significant bits, as float16 does, but from 1e-6 to 1e13. So whole numbers up to
    2,048 are exact, and any other is within 0.05%.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self._codes = np.zeros((rows, columns), np.uint16)

    def __setitem__(self, rows: Ints, values: Array) -> None:
        """`values` are float32, whose bits are in the same order as the numbers."""
        codes = values.T.view(np.int32).clip(_LOWEST, _HIGHEST)
        codes += _ROUNDING
        codes >>= _SHIFT
        # Columns that lie a power of two apart share cache lines, and transpose five times slower.
        columns = np.empty((len(codes), len(rows) | _CACHE_LINE), np.uint16)[:, : len(rows)]
        columns[:] = codes
        self._codes[rows] = columns.T

    def __getitem__(self, rows: Ints) -> Array:
        return _VALUES.take(self._codes[rows])

    def column(self, rows: Ints, column: int) -> Array:
        values: Array = _VALUES.take(self._codes[rows, column])
        return values
