"""Compresses JSON and other bytes into the arrays of a safetensors file, which has a checksum."""

import json
import zlib
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Tensors
from fogward_core.errors import InputError


def compress(content: bytes) -> Array:
    return np.frombuffer(zlib.compress(content), np.uint8)


def compress_json(content: object) -> Array:
    return compress(json.dumps(content, separators=(",", ":")).encode())


def decompress(state: Tensors, name: str) -> bytes:
    """Returns what `compress` was given for the array of this name. Raises InputError."""
    try:
        return zlib.decompress(state[name].tobytes())
    except (KeyError, zlib.error):
        raise InputError(f"it holds no compressed {name}") from None


def decompress_json(state: Tensors, name: str) -> Any:
    content = decompress(state, name)
    try:
        return json.loads(content)
    except ValueError:
        raise InputError("it holds no compressed JSON") from None


def size_of(state: Tensors) -> int:
    return sum(each.nbytes for each in state.values())
