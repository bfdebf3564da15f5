"""The keys under which habits and counters know a device, a peer and a port."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask, constant
from fogward_core.base.addresses import is_ipv4, words
from fogward_core.base.hashing import PAIR_SEED, hash_combine, hash_each, service_keys
from fogward_core.base.macs import are_device_keys, mac_numbers

_ALL, _IPV4_24, _IPV6_48 = 2**64 - 1, 2**56 - 1, 2**48 - 1  # words are little-endian
# What counts of a peer's two words: outside by IPv6, outside by IPv4, and local.
_PEER_MASKS = np.array([[_IPV6_48, _ALL, _ALL], [0, _IPV4_24, _ALL]], np.uint64)
_LOCAL, _NO_SUBJECT = constant(2, np.int64), constant(0, np.uint64)
_ONE_BIT = constant(1, np.uint64)


@dataclass(slots=True, eq=False)
class FlowKeys:
    """The hashes of each flow's device, peer and port."""

    device: Array  # the source, by its MAC where that is known
    as_peer: Array  # the source, as its callers know it
    peer: Array  # an outside peer is its /24 or /48, since clouds move within those
    port: Array
    in_habits: Array  # three rows: the `hash_pair` of the device with 0, with `peer`, with `port`
    # Five rows: the host with the peer's address, with the port, with both, alone, with both again.
    in_counters: Array

    @classmethod
    def of(
        cls, hosts: Array, src: Array, dst: Array, to_local: Mask, protocol: Array, port: Array
    ) -> Self:
        """`hosts` are the senders' keys, and `src` their addresses."""
        sender, source, target = words(hosts).T, words(src).T, words(dst).T
        prefix = target & _PEER_MASKS.take(np.where(to_local, _LOCAL, is_ipv4(dst)), axis=1)
        service = service_keys(protocol, port)
        # Each step folds one more column into several hashes.
        step = hash_each((sender[0], sender[1]), (source[0], PAIR_SEED), (prefix[0], PAIR_SEED))
        host = step[0]
        step = hash_each(
            (host, target[0]), (host, service), (step[1], source[1]), (step[2], prefix[1])
        )
        host_port, address, peer = step[1], step[2], step[3]
        device = address
        if np.count_nonzero(are_device_keys(hosts)):
            macs = mac_numbers(hosts)
            device = np.where(macs, hash_combine(macs, macs >> _ONE_BIT), address)
        step = hash_each((step[0], target[1]), (device, PAIR_SEED))
        host_peer, owner = step[0], step[1]
        step = hash_each(
            (host_peer, service), (owner, _NO_SUBJECT), (owner, peer), (owner, service)
        )
        in_counters = np.array([host_peer, host_port, step[0], host, step[0]])
        return cls(device, address, peer, service, step[1:], in_counters)

    @property
    def conversation(self) -> Array:
        """A hash of the host, the destination's address and the service."""
        conversation: Array = self.in_counters[2]
        return conversation

    def __getitem__(self, rows: slice | Array) -> Self:
        columns = self.device[rows], self.as_peer[rows], self.peer[rows], self.port[rows]
        return type(self)(*columns, self.in_habits[:, rows], self.in_counters[:, rows])
