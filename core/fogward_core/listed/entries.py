"""The addresses and names that one source lists."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np

from fogward_core.arrays import Array, distinct
from fogward_core.base.domains import read_domain
from fogward_core.base.host_text import looks_like_address
from fogward_core.errors import InputError
from fogward_core.listed.ranges import AddressRanges

HASH = np.dtype("<u8")


@dataclass(frozen=True, slots=True, eq=False)
class Entries:
    """A set of addresses and names that never changes, so any thread may read it.

    A name is kept as a hash of 8 bytes. It stands either for itself alone, as in a hosts file, or
    for a domain with everything below it. It never stands for a name above it.

    >>> entries = Entries.of(["192.0.2.0/24", "bad.example.com"])
    >>> [entries.has_name(name_keys(name)) for name in ("a.bad.example.com", "example.com")]
    [True, False]
    """

    ranges: AddressRanges
    names: Array  # sorted hashes

    @classmethod
    def of(cls, destinations: Iterable[str] = ()) -> Self:
        """From addresses, networks and domains with all below them. Raises InputError."""
        networks, hashes = [], bytearray()
        for each in destinations:
            if looks_like_address(each):
                networks.append(each)
            elif domain := read_domain(each.removeprefix("*.")):
                hashes += name_hash(domain, with_subdomains=True)
            else:
                raise InputError(f"{each[:60]!r} is not an address, a network or a domain")
        return cls(AddressRanges.of(networks), distinct(np.frombuffer(hashes, HASH)))

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        names = np.concatenate([np.zeros(0, HASH), *(each.names for each in parts)])
        return cls(AddressRanges.union([each.ranges for each in parts]), distinct(names))

    def has_name(self, keys: Iterable[int]) -> bool:
        """Whether it has any of the `name_keys` of a name."""
        hashes = self.names.data.cast("B").cast("Q") if len(self.names) else ()
        for key in keys:  # for so few, numpy's own search is slower
            if (place := bisect_left(hashes, key)) < len(hashes) and hashes[place] == key:
                return True
        return False


def name_hash(name: str, *, with_subdomains: bool) -> bytes:
    return blake2b((f".{name}" if with_subdomains else name).encode(), digest_size=8).digest()


def name_keys(name: str, *, whole_domain: bool = False) -> list[int]:
    """The hashes of the entries that would list a name, or with `whole_domain` all below it too."""
    hashes = [] if whole_domain else [name_hash(name, with_subdomains=False)]
    while "." in name:
        hashes.append(name_hash(name, with_subdomains=True))
        name = name.partition(".")[2]
    return [int.from_bytes(each, "little") for each in hashes]
