"""The keys under which habits know a device, a peer and a port."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import is_ipv4, words
from fogward_core.base.hashing import hash_combine, hash_pair, service_keys
from fogward_core.base.macs import mac_numbers

_ALL = np.uint64(2**64 - 1)
_IPV4_24, _IPV6_48 = np.uint64(2**56 - 1), np.uint64(2**48 - 1)  # words are little-endian


@dataclass(frozen=True, slots=True, eq=False)
class FlowKeys:
    """The hashes of each flow's device, peer and port."""

    device: Array  # the source, by its MAC where that is known
    as_peer: Array  # the source, as its callers know it
    peer: Array  # an outside peer is its /24 or /48, since clouds move within those
    port: Array

    @classmethod
    def of(
        cls, hosts: Array, src: Array, dst: Array, to_local: Mask, protocol: Array, port: Array
    ) -> Self:
        """`hosts` are the senders' keys, and `src` their addresses."""
        source, target, ipv4 = words(src), words(dst), is_ipv4(dst)
        high = target[:, 0] & np.where(to_local | ipv4, _ALL, _IPV6_48)
        low = target[:, 1] & np.where(to_local, _ALL, ipv4 * _IPV4_24)
        address, macs = hash_pair(source[:, 0], source[:, 1]), mac_numbers(hosts)
        device = np.where(macs > 0, hash_combine(macs, macs >> 1), address)
        return cls(device, address, hash_pair(high, low), service_keys(protocol, port))

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.device[rows], self.as_peer[rows], self.peer[rows], self.port[rows])
