"""Large sets of addresses, as sorted ranges."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask, distinct
from fogward_core.base.addresses import is_ipv4, is_ipv4_address, parse_network

IPV4, IPV6 = np.dtype(np.uint32), np.dtype("S16")  # both sort as the addresses do


@dataclass(frozen=True, slots=True, eq=False)
class Ranges:
    """Ranges of one address family, in order and without overlaps. Both ends belong to a range."""

    firsts: Array
    lasts: Array

    @classmethod
    def merged(cls, firsts: Array, lasts: Array) -> Self:
        """From any ranges. With both ends sorted apart, a gap is a first beyond the last before."""
        firsts, lasts = np.sort(firsts), np.sort(lasts)
        is_gap = np.ones(len(firsts) + 1, bool)
        is_gap[1:-1] = firsts[1:] > lasts[:-1]
        return cls(firsts[is_gap[:-1]], lasts[is_gap[1:]])

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        if len(filled := [each for each in parts if len(each)] or parts[:1]) == 1:
            return filled[0]
        firsts, lasts = [e.firsts for e in filled], [e.lasts for e in filled]
        return cls.merged(np.concatenate(firsts), np.concatenate(lasts))

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.firsts[part], self.lasts[part])

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Ranges)
            and np.array_equal(self.firsts, other.firsts)
            and np.array_equal(self.lasts, other.lasts)
        )

    def contains(self, values: Array) -> Mask:
        if not len(self):
            return np.zeros(len(values), bool)
        places = self.lasts[:-1].searchsorted(values)
        inside: Mask = (self.firsts[places] <= values) & (values <= self.lasts[places])
        return inside

    def count_touching(self, few: "Ranges") -> int:
        """How many of these ranges overlap any of a few others."""
        ends = self.firsts.searchsorted(few.lasts, "right")
        starts = np.maximum(self.lasts.searchsorted(few.firsts), np.append(0, ends[:-1]))
        return int((ends - starts).clip(0).sum()) if len(few) else 0

    def without(self, holes: "Ranges") -> Self:
        if not self.count_touching(holes):
            return self
        ends = []
        for own, edges, step in (self.firsts, holes.lasts, 1), (self.lasts, holes.firsts, -1):
            beside = _stepped(edges, step)
            found = np.concatenate([own, beside[self.contains(beside)]])
            ends.append(distinct(found[~holes.contains(found)]))
        return type(self)(*ends)

    def texts(self) -> Iterator[str]:
        """Each as "192.0.2.1" or "192.0.2.0-192.0.2.255", which nftables reads."""
        for first, last in zip(self.firsts.tolist(), self.lasts.tolist(), strict=True):
            yield _text(first) if first == last else f"{_text(first)}-{_text(last)}"


@dataclass(frozen=True, slots=True)
class AddressRanges:
    """A set of addresses of both families, in 8 bytes for each IPv4 range and 32 for IPv6.

    >>> wide, hole = AddressRanges.of(["192.0.2.0/24"]), AddressRanges.of(["192.0.2.1"])
    >>> list(wide.without(hole).v4.texts())
    ['192.0.2.0', '192.0.2.2-192.0.2.255']
    """

    v4: Ranges
    v6: Ranges

    @classmethod
    def of(cls, networks: Iterable[str] = ()) -> Self:
        """From a few addresses and networks. Raises InputError."""
        ends = {4: bytearray(), 6: bytearray()}
        for each in map(parse_network, networks):
            ends[each.version] += each.network_address.packed + each.broadcast_address.packed
        return cls.of_packed(ends[4], ends[6])

    @classmethod
    def of_packed(cls, v4: bytes | bytearray, v6: bytes | bytearray) -> Self:
        """From the first and the last address of each range, in turn and in network byte order."""
        four, six = np.frombuffer(v4, ">u4").astype(IPV4), np.frombuffer(v6, IPV6)
        return cls(Ranges.merged(four[::2], four[1::2]), Ranges.merged(six[::2], six[1::2]))

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        parts = parts or [cls.of()]
        return cls(Ranges.union([e.v4 for e in parts]), Ranges.union([e.v6 for e in parts]))

    def __len__(self) -> int:
        return len(self.v4) + len(self.v6)

    def contains(self, addresses: Array) -> Mask:
        """Which of a column of packed addresses are in the set."""
        addresses = np.ascontiguousarray(addresses)
        are_v4 = is_ipv4(addresses)
        inside = self.v4.contains(addresses.view(">u4")[3::4].astype(IPV4)) & are_v4
        if len(self.v6) and not are_v4.all():
            inside[~are_v4] = self.v6.contains(addresses[~are_v4].view(IPV6))
        return inside

    def has(self, address: bytes) -> bool:
        """As `contains`, for one packed address."""
        is_v4 = is_ipv4_address(address)
        family = self.v4 if is_v4 else self.v6
        if not len(family):
            return False
        value = np.uint32(int.from_bytes(address[12:])) if is_v4 else address.rstrip(b"\0")
        place = family.lasts.searchsorted(value)
        return bool(place < len(family) and family.firsts[place] <= value)

    def count_touching(self, few: "AddressRanges") -> int:
        return self.v4.count_touching(few.v4) + self.v6.count_touching(few.v6)

    def without(self, holes: "AddressRanges") -> Self:
        return type(self)(self.v4.without(holes.v4), self.v6.without(holes.v6))


def _stepped(addresses: Array, step: int) -> Array:
    """The neighbour of each address, where it has one."""
    size = addresses.itemsize
    moved = (_number(each) + step for each in addresses.tolist())
    kept = [each for each in moved if 0 <= each < 256**size]
    return np.array(kept if size == 4 else [each.to_bytes(size) for each in kept], addresses.dtype)


def _number(address: int | bytes) -> int:
    """numpy drops the zeros at the end of a string of bytes."""
    return address if isinstance(address, int) else int.from_bytes(address.ljust(16, b"\0"))


def _text(address: int | bytes) -> str:
    if isinstance(address, int):
        return "{}.{}.{}.{}".format(*address.to_bytes(4))
    return str(IPv6Address(_number(address)))
