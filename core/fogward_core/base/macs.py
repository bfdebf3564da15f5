"""MAC addresses as text, as numbers, and as host keys.

A host key has the 16 bytes of an address, so that one column holds both devices and bare addresses.
A device's key is its MAC behind a multicast prefix, which no packet has as its source.
"""

import re

import numpy as np

from fogward_core.arrays import Array, Mask, constant
from fogward_core.base.addresses import words

MAC_PATTERN = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
_MAC = re.compile(MAC_PATTERN, re.IGNORECASE)
_PREFIX = b"\xff" * 10
_ORDERED = np.dtype("S16")
_FIRST_KEY = np.array(_PREFIX, _ORDERED)  # all that sorts after it has the prefix
_MAC_BITS = constant(2**48 - 1, np.uint64)


def is_mac(text: str) -> bool:
    return _MAC.fullmatch(text) is not None


def is_random_mac(mac: str) -> bool:
    """Whether it is locally administered, and so was made up by its device and has no vendor."""
    return bool(int(mac[:2], 16) & 2)


def format_mac(number: int) -> str:
    return number.to_bytes(6).hex(":")


def mac_number(mac: str) -> int:
    return int(mac.replace(":", "").replace("-", ""), 16)


def device_key(mac: str) -> bytes:
    return _PREFIX + bytes.fromhex(mac.replace(":", ""))


def mac_in(key: bytes) -> str | None:
    return key[len(_PREFIX) :].hex(":") if key.startswith(_PREFIX) else None


def are_device_keys(keys: Array) -> Mask:
    found: Mask = keys.view(_ORDERED) >= _FIRST_KEY
    return found


def mac_numbers(keys: Array) -> Array:
    """The MAC in each key, and 0 for an address."""
    numbers: Array = (words(keys)[:, 1].byteswap() & _MAC_BITS) * are_device_keys(keys)
    return numbers
