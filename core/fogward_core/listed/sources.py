"""The named sources of listed destinations, and the search through all of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import pack_address
from fogward_core.errors import InputError
from fogward_core.listed.entries import Entries, name_keys

MAX_CACHED_NAMES = 4096


@dataclass(slots=True, eq=False)
class ListSource:
    """A blocklist, an operator's block or an indicator."""

    entries: Entries
    title: str  # completes "which is ...", as in "on the blocklist drop.txt"
    big: bool = False  # a blocklist, which is slow to load into the kernel and seldom changes
    ends: float = math.inf  # monotonic seconds
    calls: int = 0  # connections that it has matched


class ListSources:
    """The sources by name. The small ones are searched as one, as there may be thousands."""

    def __init__(self) -> None:
        self.revision = 0
        self.lists_name = lru_cache(MAX_CACHED_NAMES)(self._lists_name)
        self._sources: dict[str, ListSource] = {}
        self._searched: list[Entries] | None = None

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[ListSource]:
        return iter(self._sources.values())

    def get(self, name: str) -> ListSource | None:
        return self._sources.get(name)

    def replace(self, name: str, source: ListSource | None) -> None:
        """Puts a source in place of the one of that name. None removes it."""
        earlier = self._sources.pop(name, None)
        if source:
            source.calls = earlier.calls if earlier else 0
            self._sources[name] = source
        if earlier or source:
            self.revision += 1
            self._searched = None
            self.lists_name.cache_clear()

    def expire(self, now: float) -> None:
        for name in [name for name, each in self._sources.items() if each.ends <= now]:
            self.replace(name, None)

    @property
    def has_names(self) -> bool:
        return any(len(each.names) for each in self._all())

    def contains(self, addresses: Array) -> Mask:
        inside = np.zeros(len(addresses), bool)
        for each in self._all():
            if len(each.ranges):
                inside |= each.ranges.contains(addresses)
        return inside

    def of_address(self, address: bytes) -> list[ListSource]:
        return [each for each in self if each.entries.ranges.has(address)]

    def of_name(self, name: str) -> list[ListSource]:
        keys = name_keys(name)
        return [each for each in self if each.entries.has_name(keys)]

    def lists(self, destination: str) -> bool:
        """Whether an address or a name is listed."""
        try:
            return bool(self.of_address(pack_address(destination)))
        except InputError:
            return bool(self.of_name(destination))

    def lists_domain(self, domain: str) -> bool:
        """Whether a domain is listed with everything below it."""
        return self._has(name_keys(domain, whole_domain=True))

    def _lists_name(self, name: str) -> bool:
        return self._has(name_keys(name))

    def _has(self, keys: list[int]) -> bool:
        return any(each.has_name(keys) for each in self._all())

    def _all(self) -> list[Entries]:
        if self._searched is None:
            small = Entries.union([each.entries for each in self if not each.big])
            self._searched = [small, *(each.entries for each in self if each.big)]
        return self._searched
