"""Turns locks into elements of nftables sets.

Only the element that says that a device is locked has a timeout, so a renewal writes one element
for each device, however many openings it has.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from itertools import pairwise
from socket import IPPROTO_TCP, IPPROTO_UDP
from typing import NamedTuple

from fogward_agent.firewall import lock_rules, rules
from fogward_agent.firewall.elements import SanctionTarget, SetElement, address_text, target_of
from fogward_agent.firewall.matches import HOSTS, MatchSet
from fogward_core.base.addresses import parse_network
from fogward_core.errors import InputError
from fogward_core.locks.openings import EVERY_LOCK
from fogward_core.locks.permits import ActiveLock, Opening, Permit, PortRange

log = logging.getLogger(__name__)

RENEWALS_PER_LAPSE = 3

_ALL_PORTS = 0, 65_535
_ADDRESS_TYPES: dict[str, type[IPv4Address | IPv6Address]] = {"ip": IPv4Address, "ip6": IPv6Address}


class _Range(NamedTuple):
    """An opening in numbers."""

    first: int
    last: int
    protocol: int | None
    ports: PortRange


class LockedHost(NamedTuple):
    """The openings of one MAC or address, and the elements that stand for them."""

    openings: frozenset[Opening] = frozenset()
    singles: frozenset[SetElement] = frozenset()  # of hash sets
    ranges: tuple[SetElement, ...] = ()
    permits: frozenset[Permit] = frozenset()


@dataclass(frozen=True, slots=True)
class LockSets:
    """What the sets of `lock_rules` hold."""

    hosts: Mapping[SanctionTarget, LockedHost] = field(default_factory=dict)
    renewed: float = -math.inf

    def is_due(self, now: float) -> bool:
        pause = lock_rules.LAPSE_SECONDS / RENEWALS_PER_LAPSE
        return bool(self.hosts) and now >= self.renewed + pause

    def updated_for(self, locks: Iterable[ActiveLock], now: float) -> "LockSets":
        hosts = {}
        for target, lock in _by_target(locks).items():
            old = self.hosts.get(target, LockedHost())
            # A tuple compares by identity first, so a lock that has not changed costs nothing.
            is_same = (old.openings, old.permits) == (lock.openings, lock.permits)
            hosts[target] = old if is_same else _locked_host(target, lock)
        renews = self.is_due(now) or hosts.keys() != self.hosts.keys()
        return LockSets(hosts, now if renews else self.renewed)

    def script_from(self, old: "LockSets") -> str:
        """Returns the nft script that turns `old` into these contents. It may be empty."""
        gone: list[SetElement] = []
        new: list[SetElement] = []
        refilled: dict[str, list[str]] = {}
        for target in self.hosts.keys() | old.hosts.keys():
            before, after = (each.hosts.get(target, LockedHost()) for each in (old, self))
            if before is not after:
                gone += before.singles - after.singles
                new += after.singles - before.singles
                # Some kernels refuse a range that overlaps one that the same script deletes.
                refilled |= {each.set_name: [] for each in {*before.ranges} ^ {*after.ranges}}
        for host in self.hosts.values() if refilled else ():
            for each in host.ranges:
                refilled.get(each.set_name, []).append(each.key)
        if self.hosts and self.renewed != old.renewed:
            for kind in HOSTS:
                refilled[f"locked_{kind}"] = [each.key for each in self.hosts if each.kind == kind]
        return rules.refill(refilled) + rules.delete(gone) + rules.add_untimed(new)

    def stricter_than(self, old: "LockSets") -> set[str]:
        """Returns the MACs and addresses that are newly locked, or have lost a permit."""
        return {
            target.key
            for target, host in self.hosts.items()
            if (before := old.hosts.get(target)) is None
            or not (before is host or before.permits <= host.permits)
        }

    def agree_with(self, found: Iterable[tuple[str, str]]) -> bool:
        """Whether each set has as many elements as it should. nft spells ranges its own way."""
        needed = Counter(f"locked_{each.kind}" for each in self.hosts)
        for host in self.hosts.values():
            needed.update(each.set_name for each in (*host.singles, *host.ranges))
        return needed == Counter(n for n, _ in found if n.startswith(lock_rules.SET_PREFIXES))


def _by_target(locks: Iterable[ActiveLock]) -> dict[SanctionTarget, ActiveLock]:
    found = {}
    for lock in locks:
        for name in lock.macs or lock.addresses:
            try:
                target = target_of(name)
            except InputError as error:  # it must not keep the others from being enforced
                log.error("cannot enforce a lock: %s", error)
                continue
            if target.kind in HOSTS:
                found[target] = lock
    return found


def _locked_host(target: SanctionTarget, lock: ActiveLock) -> LockedHost:
    singles, wide = set(), defaultdict(list)
    for family, each in _parsed(lock.openings - EVERY_LOCK):  # the rules pass those
        if target.kind not in ("mac", family):
            continue
        if each.first < each.last or (each.ports != _ALL_PORTS and each.ports[0] < each.ports[1]):
            wide[family].append(each)
            continue
        port = None if each.ports == _ALL_PORTS else each.ports[0]
        given = {family: _text(family, each.first), "protocol": each.protocol, "port": port}
        fields = {name: str(value) for name, value in given.items() if value is not None}
        name = MatchSet("opens", target.kind, tuple(fields)).name
        singles.add(SetElement(name, " . ".join((target.key, *fields.values()))))
    ranges = (
        SetElement(lock_rules.range_set(target.kind, family).name, f"{target.key} . {key}")
        for family, listed in wide.items()
        for key in _disjoint_keys(family, listed)
    )
    return LockedHost(lock.openings, frozenset(singles), tuple(ranges), lock.permits)


def _parsed(openings: Iterable[Opening]) -> Iterator[tuple[str, _Range]]:
    for each in openings:
        ports = each.ports or _ALL_PORTS
        try:
            network = parse_network(each.network)
            if not (0 <= ports[0] <= ports[1] <= _ALL_PORTS[1] and 0 <= (each.protocol or 0) < 256):
                raise InputError(f"{network} has no such protocol or ports")
        except InputError as error:  # it must not keep the rest from being enforced
            log.error("cannot enforce a part of a lock: %s", error)
            continue
        first = int(network.network_address)
        ends = first, first + network.num_addresses - 1
        either = each.protocol is None and ports != _ALL_PORTS
        for protocol in (IPPROTO_TCP, IPPROTO_UDP) if either else (each.protocol,):
            yield "ip" if network.version == 4 else "ip6", _Range(*ends, protocol, ports)


def _disjoint_keys(family: str, ranges: list[_Range]) -> Iterator[str]:
    """Yields keys that cover the same connections without overlap, which nftables refuses."""
    coming = sorted(ranges, key=lambda each: -each.first)
    covering: list[_Range] = []
    for first, end in pairwise(sorted({at for e in ranges for at in (e.first, e.last + 1)})):
        covering = [each for each in covering if each.last >= first]
        while coming and coming[-1].first == first:
            covering.append(coming.pop())
        addresses = _span(_text(family, first), _text(family, end - 1))
        yield from (f"{addresses} . {service}" for service in _merged_services(covering))


def _merged_services(ranges: list[_Range]) -> list[str]:
    if any(each.protocol is None for each in ranges):
        return ["0-255 . 0-65535"]
    merged: list[list[int]] = []
    for protocol, first, last in sorted((each.protocol or 0, *each.ports) for each in ranges):
        if merged and merged[-1][0] == protocol and first <= merged[-1][2] + 1:
            merged[-1][2] = max(merged[-1][2], last)
        else:
            merged.append([protocol, first, last])
    return [f"{protocol} . {_span(first, last)}" for protocol, first, last in merged]


def _span(first: object, last: object) -> str:
    return f"{first}" if first == last else f"{first}-{last}"


def _text(family: str, address: int) -> str:
    return address_text(_ADDRESS_TYPES[family](address))
