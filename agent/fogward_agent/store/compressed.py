"""Compresses JSON and other bytes into the arrays of a safetensors file, which has a checksum."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Tensors
from fogward_core.errors import InputError

_ENCODER = json.JSONEncoder(separators=(",", ":"))
_BEFORE_ITEM = re.compile(r"(^\s*\[|(?!^)\s*,)\s*(?![\s\]])")
_END_OF_LIST = re.compile(r"(^\s*\[|(?!^))\s*\]\s*")


def _to_json(content: object) -> bytes:
    return _ENCODER.encode(content).encode()


def json_list(items: Iterable[object], encode: Callable[[Any], bytes] = _to_json) -> bytes:
    """Encodes a long list one item at a time, as objects take ten times the room of their text."""
    text = BytesIO()
    text.write(b"[")
    for place, each in enumerate(items):
        text.write(b"," * bool(place) + encode(each))
    text.write(b"]")
    return text.getvalue()


def compress(content: bytes, level: int = zlib.Z_DEFAULT_COMPRESSION) -> Array:
    return np.frombuffer(zlib.compress(content, level), np.uint8)


def compress_json(content: object) -> Array:
    return compress(_to_json(content))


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


def decompress_json_list(state: Tensors, name: str) -> Iterator[Any]:
    """Parses a long list one item at a time. Raises InputError when it comes to a fault."""
    content, decoder, end = decompress(state, name), json.JSONDecoder(), 0
    with suppress(ValueError):
        text = content.decode()
        while found := _BEFORE_ITEM.match(text, end):
            item, end = decoder.raw_decode(text, found.end())
            yield item
        if _END_OF_LIST.fullmatch(text, end):
            return
    raise InputError("it holds no compressed JSON list")


def size_of(state: Tensors) -> int:
    return sum(each.nbytes for each in state.values())
