"""Fast 64-bit hashes of whole columns. They are not cryptographic."""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import words
from fogward_core.base.flows import TCP, UDP

_MULTIPLIER, _SECOND_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_PORT_BITS = 16


def hash_combine(key: Array, part: Array) -> Array:
    """Folds one more column into a 64-bit hash. Saved habits depend on its exact values."""
    mixed: Array = key ^ part.astype(np.uint64, copy=False)
    mixed *= _MULTIPLIER
    mixed ^= mixed >> _HALF
    mixed *= _SECOND_MULTIPLIER
    mixed ^= mixed >> _HALF
    return mixed


def five_tuple_hashes(
    src: Array, dst: Array, src_port: Array, dst_port: Array, protocol: Array
) -> Array:
    """A hash of each five-tuple, which differs between the two directions.

    Ports count only for TCP and UDP, because sensors disagree about ICMP's.
    """
    has_ports = (protocol == TCP) | (protocol == UDP)
    service = np.array([src_port, dst_port], np.uint64) * has_ports << 8 | protocol.astype(np.uint8)
    high, low = np.array([words(src), words(dst)]).transpose(2, 0, 1)
    one, other = hash_combine(hash_combine(service, high), low)
    both: Array = one * np.uint64(3) + other
    return both


def hash_pair(first: Array, second: Array) -> Array:
    """A hash of two columns, which differs when they are swapped."""
    return hash_combine(hash_combine(first, np.array([1])), second)


def service_key(protocol: int, port: int) -> int:
    """One number for a protocol and port."""
    return protocol << _PORT_BITS | port


def service_keys(protocol: Array, port: Array) -> Array:
    """As `service_key`, for whole columns."""
    keys: Array = protocol.astype(np.uint64) << np.uint64(_PORT_BITS) | port
    return keys


def split_service_key(key: int) -> tuple[int, int]:
    """The protocol and the port."""
    return divmod(key, 1 << _PORT_BITS)
