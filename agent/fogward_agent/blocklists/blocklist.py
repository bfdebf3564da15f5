"""A blocklist once it has been read, and its form in a file."""

import json
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.errors import InputError
from fogward_core.listed.entries import HASH, Entries
from fogward_core.listed.ranges import IPV4, IPV6, AddressRanges, Ranges


@dataclass(frozen=True, slots=True)
class Blocklist:
    """The entries of one version of a list."""

    entries: Entries
    left_out: int = 0  # entries that are private or too wide, or a single page of a site
    unreadable: int = 0  # lines
    conditions: dict[str, str] = field(default_factory=dict)  # headers that ask for a newer one

    def __len__(self) -> int:
        return len(self.entries.ranges) + len(self.entries.names)

    @property
    def size(self) -> int:
        """In bytes, of memory and of disk."""
        return sum(each.nbytes for each in self.tensors().values())

    def has_entries_of(self, other: "Blocklist") -> bool:
        own, others = self.entries, other.entries
        return own.ranges == others.ranges and np.array_equal(own.names, others.names)

    def tensors(self) -> Tensors:
        v4, v6 = self.entries.ranges.v4, self.entries.ranges.v6
        about = json.dumps([self.left_out, self.unreadable, self.conditions]).encode()
        return {
            "ipv4_firsts": v4.firsts,
            "ipv4_lasts": v4.lasts,
            "ipv6_firsts": v6.firsts.view(np.uint8),
            "ipv6_lasts": v6.lasts.view(np.uint8),
            "names": self.entries.names,
            "about": np.frombuffer(about, np.uint8),
        }

    @classmethod
    def of_tensors(cls, saved: Tensors) -> Self:
        """Raises InputError if they are not from `tensors`."""
        try:
            v4 = Ranges(saved["ipv4_firsts"].view(IPV4), saved["ipv4_lasts"].view(IPV4))
            v6 = Ranges(saved["ipv6_firsts"].view(IPV6), saved["ipv6_lasts"].view(IPV6))
            entries = Entries(AddressRanges(v4, v6), saved["names"].view(HASH))
            return cls(entries, *json.loads(saved["about"].tobytes()))
        except (KeyError, TypeError, ValueError):
            raise InputError("it holds no blocklist") from None
