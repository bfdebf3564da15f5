"""One device's lock: its frozen permits, and the addresses that their names have at present."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

from fogward_core.base.addresses import GROUPS, format_address, packed_column
from fogward_core.base.flows import UDP
from fogward_core.base.macs import is_mac
from fogward_core.base.names import NameRecord
from fogward_core.base.ports import DNS
from fogward_core.devices.site import Site
from fogward_core.locks.coverage import has_service, is_name, is_whole_name, patterns_over
from fogward_core.locks.openings import (
    EVERY_LOCK,
    OpeningIndex,
    is_lifeline,
    may_be_named,
    networks_for,
    openings_at,
)
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Opening, Permit

# No answer runs out by its TTL, which devices ignore. The one longest unused makes room.
MAX_ADDRESSES_PER_ENTRY, MAX_ADDRESSES = 64, 512
MAX_OTHER_ANSWERS = 64  # addresses of names outside the profile

LockSource = Literal["operator", "automatic", "mud"]


@dataclass(eq=False)
class Lock:
    """What a locked device may open. Only the operator changes its permits.

    The addresses are held for each entry of the profile, so that the churn of a time pool costs
    the device's cloud none of its own. Call `configure` before anything else.
    """

    at: float  # Unix seconds
    source: LockSource
    forced: bool
    frozen: tuple[Permit, ...]  # before the operator's additions and removals
    passed: int = 0  # connections
    refused: int = 0
    # For each named entry, its addresses with their whole names. The latest used comes last.
    held: dict[str, dict[bytes, str]] = field(default_factory=dict)
    # These name a refusal, and let a cached answer work as soon as the operator allows its name.
    others: dict[bytes, str] = field(default_factory=dict)

    def configure(self, permits: Sequence[Permit], site: Site) -> None:
        """Puts these permits in force."""
        self.permits = frozenset(permits)
        self._site, self._unnamed = site, [e for e in permits if not is_name(e.destination)]
        self._named = defaultdict[str, list[Permit]](list)
        for each in permits:
            if is_name(each.destination):
                self._named[each.destination].append(each)
        self._peers = [each.destination for each in permits if is_mac(each.destination)]
        self._surroundings: object = None
        before, self.held = self.held, {key: self.held.get(key, {}) for key in self._named}
        self.catch_up()
        dropped = [each for key, each in before.items() if key not in self._named]
        kept = [each for key, each in before.items() if key in self._named]
        if before.keys() != self.held.keys():
            for answers in [dict(each) for each in (self.others, *dropped, *kept)]:
                for address, name in answers.items():
                    self.add_answer(name, [address])

    def catch_up(self) -> bool:
        """Follows local peers to their new addresses. Returns whether anything may have changed."""
        site = self._site
        surroundings = site.protected, [list(site.bindings.addresses_of(e)) for e in self._peers]
        if surroundings == self._surroundings:
            return False
        self._surroundings = surroundings
        self._fixed = EVERY_LOCK.union(*map(self._openings_for, self._unnamed))
        self._index = OpeningIndex(self._fixed)
        resolvers = (
            each
            for each in self._unnamed
            if each.ports == (DNS, DNS) and each.destination not in (ANYWHERE, LOCAL_NETWORKS)
        )
        self._resolvers = OpeningIndex(e for each in resolvers for e in self._openings_for(each))
        for answers in filter(None, self.held.values()):
            for address in list(compress(answers, ~may_be_named(packed_column(answers), site))):
                del answers[address]
        self._openings: frozenset[Opening] | None = None
        return True

    def openings(self) -> frozenset[Opening]:
        if self._openings is None:
            self._openings = self._fixed.union(
                *(self._named_openings(key, e) for key, held in self.held.items() for e in held)
            )
        return self._openings

    def allows(self, address: bytes, protocol: int, port: int) -> bool:
        """Whether the kernel passes this connection. An address in use is kept the longest."""
        for key, held in self.held.items():
            if address in held:
                held[address] = held.pop(address)
                if any(has_service(e, protocol, port) for e in self._named_openings(key, address)):
                    return True
        allowed = self._index.allows(address, protocol, port)
        return allowed or is_lifeline(address, protocol, port, self._site)

    def trusts(self, resolver: bytes | None) -> bool:
        """Whether it is the site's resolver, or one that the profile has by its address.

        If a source does not say which was asked, it was one that the lock let the device reach.
        """
        if resolver is None or (resolver, DNS) in self._site.lifelines:
            return True
        if self._site.is_gateway(resolver) or self._resolvers.allows(resolver, UDP, DNS):
            return True
        return resolver in self._site.configured and resolver not in GROUPS  # anybody answers those

    def entries_for(self, name: str) -> list[str]:
        return [each for each in patterns_over(name) if each in self._named]

    def should_report(self, lookup: NameRecord) -> bool:
        """Whether a look-up is outside the profile. Local names and search suffixes are not."""
        name = lookup.name
        if "." not in name or name.endswith((".arpa", ".local")) or self.entries_for(name):
            return False
        if name.startswith("*") or not is_name(name):  # to allow it would open far more than a name
            return False
        labels = name.split(".")
        stems = (".".join(labels[:end]) for end in range(2, len(labels)))
        return bool(lookup.addresses) or not any(map(self.entries_for, stems))

    def name_of(self, address: bytes) -> str | None:
        """The name under which a trusted resolver gave the device this address."""
        tables = self.others, *self.held.values()
        return next((each[address] for each in tables if address in each), None)

    def add_answer(self, name: str, addresses: Sequence[bytes]) -> bool:
        """Takes a trusted answer, and returns whether the openings have changed."""
        if not is_whole_name(name):
            return False
        if not (entries := self.entries_for(name)):
            _hold(self.others, addresses, name, MAX_OTHER_ANSWERS)
            return False
        is_news = any(each not in self.held[key] for key in entries for each in addresses)
        if is_news:
            usable = may_be_named(packed_column(addresses), self._site)
            addresses = list(compress(addresses, usable))
            is_news = any(each not in self.held[key] for key in entries for each in addresses)
        for key in entries:
            _hold(self.held[key], addresses, name, MAX_ADDRESSES_PER_ENTRY)
        for each in addresses:
            self.others.pop(each, None)
        if is_news:
            self._openings = None
            for _ in range(sum(map(len, self.held.values())) - MAX_ADDRESSES):
                fullest = max(self.held.values(), key=len)
                del fullest[next(iter(fullest))]
        return is_news

    def _openings_for(self, permit: Permit) -> list[Opening]:
        networks = networks_for(permit.destination, self._site)
        return [each for network in networks for each in openings_at(network, [permit])]

    def _named_openings(self, entry: str, address: bytes) -> Iterable[Opening]:
        return openings_at(format_address(address), self._named[entry])


def _hold(table: dict[bytes, str], addresses: Iterable[bytes], name: str, room: int) -> None:
    for each in addresses:
        table.pop(each, None)
        table[each] = name
    while len(table) > room:
        del table[next(iter(table))]
