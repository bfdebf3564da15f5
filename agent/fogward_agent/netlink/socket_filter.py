"""Classic BPF programs, by which the kernel drops netlink messages before they reach a socket.

See Documentation/networking/filter.rst. A step loads a value or tests the last one that was loaded.
"""

import socket
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

_LOAD, _LOAD_INDEX, _LOAD_WORD, _LOAD_HALF, _LOAD_BYTE_AT_INDEX = 0x00, 0x01, 0x20, 0x28, 0x50
_IF_EQUAL, _IF_ANY, _RETURN, _TO_INDEX = 0x15, 0x45, 0x06, 0x07
# Loads from these offsets search the attributes at the value for the kind in the index.
_FIND_ATTRIBUTE, _FIND_NESTED = 0xFFFFF00C, 0xFFFFF010
_ATTRIBUTE_HEADER_BYTES = 4
_NEXT, _KEEP, _DROP = range(3)
_SO_ATTACH_FILTER = 26


class Step(NamedTuple):
    """One instruction, and where a test goes on from it."""

    code: int
    operand: int = 0
    if_true: int = _NEXT
    if_false: int = _NEXT


def load_half(offset: int) -> Step:
    """Loads two bytes as a big-endian number."""
    return Step(_LOAD_HALF, offset)


def load_attribute(first: int, *path: int) -> list[Step]:
    """Loads the first byte of a nested attribute. A message that lacks it is kept."""
    steps = [Step(_LOAD, first)]
    for depth, kind in enumerate(path):
        find = Step(_LOAD_WORD, _FIND_NESTED if depth else _FIND_ATTRIBUTE)
        steps += [Step(_LOAD_INDEX, kind), find, Step(_IF_EQUAL, 0, _KEEP)]
    return [*steps, Step(_TO_INDEX), Step(_LOAD_BYTE_AT_INDEX, _ATTRIBUTE_HEADER_BYTES)]


def keep_unless_equal(value: int) -> Step:
    return Step(_IF_EQUAL, value, if_false=_KEEP)


def keep_if_any(bits: int) -> Step:
    return Step(_IF_ANY, bits, _KEEP)


def drop_if_equal(value: int) -> Step:
    return Step(_IF_EQUAL, value, _DROP)


def attach(link: socket.socket, steps: Sequence[Step]) -> None:
    """Filters a socket's messages. One that passes all steps is kept."""
    program, steps = array("B"), [*steps, Step(_RETURN, 2**32 - 1), Step(_RETURN, 0)]
    for place, (code, operand, *targets) in enumerate(steps):
        jumps = {_NEXT: 0, _KEEP: len(steps) - place - 3, _DROP: len(steps) - place - 2}
        program.frombytes(struct.pack("HBBI", code, *map(jumps.get, targets), operand))
    where = struct.pack("HP", len(steps), program.buffer_info()[0])
    link.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, where)
