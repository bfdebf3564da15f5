"""Fast 64-bit hashes of whole columns. They are not cryptographic."""

import numpy as np

from fogward_core.arrays import Array, constant
from fogward_core.base.addresses import words
from fogward_core.base.flows import TCP, UDP

_MULTIPLIER = constant(0x9E3779B97F4A7C15, np.uint64)
_SECOND_MULTIPLIER = constant(0xD6E8FEB86659FD93, np.uint64)
_HALF = constant(32, np.uint64)
PAIR_SEED = constant(1, np.uint64)
_PORT_BITS = 16
_SERVICES_BY_PROTOCOL = np.arange(256, dtype=np.uint64) << np.uint64(_PORT_BITS)


def hash_combine(key: Array, part: Array) -> Array:
    """Folds one more column into a 64-bit hash. Saved habits depend on its exact values."""
    return _mixed(key ^ part.astype(np.uint64, copy=False))


def hash_each(*pairs: tuple[Array, Array]) -> Array:
    """`hash_combine` of several pairs of uint64 columns, for the fixed cost of one."""
    return _mixed(np.array([key ^ part for key, part in pairs]))


def _mixed(bits: Array) -> Array:
    bits *= _MULTIPLIER
    bits ^= bits >> _HALF
    bits *= _SECOND_MULTIPLIER
    bits ^= bits >> _HALF
    return bits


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
    return hash_combine(hash_combine(first, PAIR_SEED), second)


def service_key(protocol: int, port: int) -> int:
    """One number for a protocol and port."""
    return protocol << _PORT_BITS | port


def service_keys(protocol: Array, port: Array) -> Array:
    """As `service_key`, for whole columns."""
    keys: Array = _SERVICES_BY_PROTOCOL.take(protocol) | port
    return keys


def split_service_key(key: int) -> tuple[int, int]:
    """The protocol and the port."""
    return divmod(key, 1 << _PORT_BITS)
