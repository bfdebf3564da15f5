"""Limits that keep squares and sums finite, whatever a flow, a file or a peer holds."""

import numpy as np

from fogward_core.arrays import Floats, Tensors
from fogward_core.errors import InputError

MAX_FEATURE = 1e6
MAX_SUM = 1e30  # 1e18 flows of the largest feature, and still a finite float32

_MAX_SQUARE = MAX_FEATURE**2


def bounded(features: Floats) -> Floats:
    flat = features.ravel("K")  # as it lies in memory, or vdot would copy it twice
    if np.vdot(flat, flat) <= _MAX_SQUARE:  # the usual case, and quick to tell
        return features
    return features.clip(-MAX_FEATURE, MAX_FEATURE)


def is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def require_within(given: Tensors, name: str, low: float, high: float = MAX_SUM) -> None:
    if not ((given[name] >= low) & (given[name] <= high)).all():
        raise InputError(f"{name} should lie between {low:g} and {high:g}")
