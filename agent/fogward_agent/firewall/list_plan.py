"""Turns the node's listed destinations into the keys of the kernel's sets."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from fogward_agent.firewall import list_rules, rules
from fogward_agent.firewall.list_rules import KeySet
from fogward_agent.site.servers import Lifeline
from fogward_core.arrays import Array
from fogward_core.base.addresses import IPV4_PREFIX, is_ipv4_address, pack_address
from fogward_core.listed.destinations import DeviceDestination, ListedDestinations
from fogward_core.listed.ranges import AddressRanges, Ranges
from fogward_core.listed.sources import ListSource

LEASE_SECONDS = 3600.0  # for which the lists outlive a dead agent
RENEWAL_SECONDS = 300.0
# So that an address which is listed twice is not open until the agent sees one listing end.
_SLACK_SECONDS = 3.0

TimedKeys = dict[KeySet, dict[bytes, float]]  # each key with its end, in monotonic seconds


@dataclass(frozen=True, slots=True)
class ListPlan:
    """What the table of listed destinations should hold."""

    site: rules.SiteSets = field(default_factory=dict)
    lists: Mapping[KeySet, Array] = field(default_factory=dict)  # sorted, and compared by identity
    timed: TimedKeys = field(default_factory=dict)


class ListedState(NamedTuple):
    """A copy of what the node lists, from which another thread can make a plan."""

    sources: Sequence[ListSource]
    blocked: Mapping[str, float]  # the end of each network and domain that an operator blocked
    answers: Sequence[DeviceDestination]
    names: Mapping[bytes, str]  # of the answers' addresses
    excused: Sequence[DeviceDestination]
    site: tuple[Sequence[str], Sequence[str], Sequence[Lifeline]]  # exempt, local and lifelines

    @classmethod
    def of(
        cls,
        listed: ListedDestinations,
        blocked: Mapping[str, float],
        site: tuple[Sequence[str], Sequence[str], Sequence[Lifeline]],
    ) -> Self:
        answers = listed.answers()
        names = {address: name for _, address, name in listed.given}
        return cls(list(listed.sources), blocked, answers, names, listed.excused(), site)


class ListPlanner:
    """Makes plans, and remembers the slow parts for as long as their sources stay."""

    def __init__(self) -> None:
        self._big: list[ListSource] = []
        self._lists: dict[KeySet, Array] = {}
        self._small: dict[ListSource, list[tuple[KeySet, bytes]]] = {}
        self._site_source: object = None
        self._site: rules.SiteSets = {}
        self._leased_at = -math.inf

    def plan(self, state: ListedState, now: float) -> ListPlan:
        if (big := [each for each in state.sources if each.big]) != self._big:
            self._big = big
            self._lists = prefix_sets(AddressRanges.union([each.entries.ranges for each in big]))
        if (source := (state.site, state.excused)) != self._site_source:
            self._site = {**rules.site_sets(*state.site), **list_rules.excused_sets(state.excused)}
            self._site_source = source
        if now >= self._leased_at + RENEWAL_SECONDS:
            self._leased_at = now
        timed: TimedKeys = defaultdict(dict)
        ends = self._leased_at + LEASE_SECONDS
        timed[list_rules.LEASE] = dict.fromkeys(list_rules.LEASE_KEYS, ends)
        for key_set, key, ends in (*self._networks(state), *_answers(state)):
            timed[key_set][key] = max(ends, timed[key_set].get(key, ends))
        # Declared ahead, so that the first answer for a listed name need not wait for nft.
        if any(len(each.entries.names) for each in state.sources):
            for family in ("ip", "ip6"):
                for device in ("mac", family):
                    timed.setdefault(KeySet("given", family, device=device), {})
        return ListPlan(self._site, self._lists, dict(timed))

    def _networks(self, state: ListedState) -> Iterator[tuple[KeySet, bytes, float]]:
        known, small = self._small, (each for each in state.sources if not each.big)
        self._small = {e: known[e] if e in known else _keys(e.entries.ranges) for e in small}
        for source, keys in self._small.items():
            yield from ((key_set, key, source.ends) for key_set, key in keys)
        for destination, ends in state.blocked.items():
            if "/" in destination:
                yield *_blocked_key(destination), ends


def prefix_sets(ranges: AddressRanges) -> dict[KeySet, Array]:
    """Cuts ranges into networks, and returns their first addresses by family and prefix length."""
    return {
        KeySet("listed", family, prefix): np.sort(np.frombuffer(packed, dtype))
        for family, dtype, each in (("ip", ">u4", ranges.v4), ("ip6", "S16", ranges.v6))
        for prefix, packed in _networks_of(each, np.dtype(dtype)).items()
        if packed
    }


def _networks_of(ranges: Ranges, dtype: np.dtype[np.generic]) -> dict[int, bytearray]:
    size, is_single = dtype.itemsize, ranges.firsts == ranges.lasts
    found: dict[int, bytearray] = defaultdict(bytearray)
    found[8 * size] += ranges.firsts[is_single].astype(dtype).tobytes()
    firsts, lasts = (e[~is_single].astype(dtype).tobytes() for e in (ranges.firsts, ranges.lasts))
    for at in range(0, len(firsts), size):
        first, last = int.from_bytes(firsts[at : at + size]), int.from_bytes(lasts[at : at + size])
        while first <= last:
            bits = (
                min((last - first + 1).bit_length(), (first & -first).bit_length() or 8 * size) - 1
            )
            found[8 * size - bits] += first.to_bytes(size)
            first += 1 << bits
    return found


def _keys(ranges: AddressRanges) -> list[tuple[KeySet, bytes]]:
    return [
        (key_set._replace(role="marked"), keys[at : at + 1].tobytes())
        for key_set, keys in prefix_sets(ranges).items()
        for at in range(len(keys))
    ]


@lru_cache(maxsize=1024)
def _blocked_key(network: str) -> tuple[KeySet, bytes]:
    address, _, prefix = network.partition("/")
    family, key = _key_of(address)
    return KeySet("blocked", family, int(prefix)), key


def _answers(state: ListedState) -> Iterator[tuple[KeySet, bytes, float]]:
    for mac, addresses, destination in state.answers:
        family, key = _key_of(destination)
        labels = state.names.get(key if family == "ip6" else IPV4_PREFIX + key, "").split(".")
        blocks = (state.blocked.get(".".join(labels[at:])) for at in range(len(labels)))
        ends = max(filter(None, blocks), default=math.inf) + _SLACK_SECONDS
        if mac:  # each field of a key is padded to four bytes
            padded = bytes.fromhex(mac.replace(":", "")) + bytes(2)
            yield KeySet("given", family, device="mac"), padded + key, ends
        for kind, own in map(_key_of, addresses):
            if kind == family:
                yield KeySet("given", family, device=kind), own + key, ends


@lru_cache(maxsize=4096)
def _key_of(address: str) -> tuple[str, bytes]:
    packed = pack_address(address)
    return ("ip", packed[-4:]) if is_ipv4_address(packed) else ("ip6", packed)
