"""Named arrays as safetensors bytes, and the check on those that come from a file or a peer.

Unlike a pickle, such bytes can hold nothing but numbers.
"""

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fogward_core.arrays import Tensors
from fogward_core.errors import InputError

MAX_HEADER_BYTES = 4 << 20  # of JSON, which can take 25 times as much once parsed


def encode_tensors(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    # safetensors copies raw memory, and would scramble a transposed view.
    ordered = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    payload = safetensors.numpy.save(ordered, metadata)
    _require_short_header(payload)
    return payload


def decode_tensors(payload: bytes) -> Tensors:
    _require_short_header(payload)
    try:
        return safetensors.numpy.load(payload)
    except (SafetensorError, KeyError, ValueError) as error:  # a type or shape that numpy lacks
        raise InputError(f"not safetensors that numpy can read: {error}") from None


def _require_short_header(payload: bytes) -> None:
    if MAX_HEADER_BYTES < int.from_bytes(payload[:8], "little") <= len(payload):
        raise InputError(f"its names and notes take over {MAX_HEADER_BYTES >> 20} MiB")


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
