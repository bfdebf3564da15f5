"""The check on arrays that come from a file or a peer."""

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.errors import InputError


def require_like(given: Tensors, template: Tensors) -> None:
    """Refuse `given` unless it has the template's names, shapes and types, and finite values."""
    if given.keys() != template.keys():
        raise InputError(f"expected the arrays {sorted(template)}, found {sorted(given)[:12]}")
    for name, expected in template.items():
        found = given[name]
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            raise InputError(
                f"{name} should be {expected.dtype}{list(expected.shape)}, "
                f"not {found.dtype}{list(found.shape)}"
            )
        if not np.isfinite(found).all():
            raise InputError(f"{name} holds values that are not finite")
