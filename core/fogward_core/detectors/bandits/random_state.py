"""The state of a random generator as an array, so that it is saved with the model."""

from __future__ import annotations

import numpy as np

from fogward_core.arrays import Array
from fogward_core.errors import InputError

_WORD = 2**64


def seeded_generator(seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(seed))


def save_generator(generator: np.random.Generator) -> Array:
    """Enough for one that draws only doubles, and so never holds half a word over."""
    pcg = generator.bit_generator.state["state"]
    return np.array([*divmod(pcg["state"], _WORD), *divmod(pcg["inc"], _WORD)], np.uint64)


def restore_generator(words: Array) -> np.random.Generator:
    state_high, state_low, increment_high, increment_low = words.tolist()
    if increment_low % 2 == 0:  # such a generator can stick at one value
        raise InputError("the random state is damaged: its increment is even")
    bits = np.random.PCG64(0)
    bits.state = {
        "bit_generator": "PCG64",
        "state": {
            "state": state_high * _WORD + state_low,
            "inc": increment_high * _WORD + increment_low,
        },
        "has_uint32": 0,
        "uinteger": 0,
    }
    return np.random.Generator(bits)
