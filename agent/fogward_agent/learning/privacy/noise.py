"""Laplace noise from OpenDP. It works on integers, as a float's last bits can leak a value."""

import math
from fractions import Fraction

import numpy as np

from fogward_core.arrays import Floats, Ints
from fogward_core.errors import InputError

_UNITS = 2**28  # to a sensitivity
_ROUNDING = 1.01  # room for the float32 arithmetic that made the values


class LaplaceNoise:
    """Adds noise that makes `size` values ε-private, if one row changes them by 1 at most in L1."""

    def __init__(self, size: int, epsilon: Fraction) -> None:
        # `opendp.prelude` would also import pandas and scikit-learn, where they are installed.
        from opendp.domains import atom_domain, vector_domain
        from opendp.measurements import make_laplace
        from opendp.metrics import l1_distance
        from opendp.mod import enable_features

        enable_features("contrib")  # which `make_laplace` is filed under
        # Rounding to integers can widen each value's difference by one.
        sensitivity = math.ceil(_UNITS * _ROUNDING) + size
        scale = float(sensitivity / epsilon) * (1 + 1e-9)
        space = vector_domain(atom_domain(T="i64"), size=size), l1_distance(T="i64")
        self._measurement = make_laplace(*space, scale)
        self.scale = scale / _UNITS
        self.epsilon: float = self._measurement.map(sensitivity)  # type: ignore[no-untyped-call]
        if self.epsilon > epsilon:
            raise RuntimeError(f"OpenDP puts this noise at ε = {self.epsilon}, not {epsilon}")

    def __call__(self, values: Floats) -> Floats:
        whole: Ints = np.rint(values * _UNITS).astype(np.int64)
        return np.array(self._measurement(whole.tolist()), np.float64) / _UNITS


def require_privacy_extra() -> None:
    try:
        import opendp  # noqa: F401
    except ModuleNotFoundError:
        raise InputError(
            "differential privacy needs opendp: install Fogward with its extra `privacy`, "
            "as in `pip install '.[privacy]'`"
        ) from None
