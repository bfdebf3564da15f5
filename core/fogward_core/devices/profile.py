"""One device's profile: the destinations and services that it uses, by name where that is known."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.addresses import format_address, is_ipv4_address
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.macs import is_random_mac
from fogward_core.base.ports import UPKEEP
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.vendors import vendor_of
from fogward_core.devices.contacts import (
    Contact,
    ContactKey,
    ContactTable,
    Destination,
    are_lasting,
)
from fogward_core.devices.names import DeviceNames
from fogward_core.devices.site import Site

MAX_CONTACTS_PER_DEVICE = 512
LASTING_LIFETIME, PASSING_LIFETIME = 28 * 86_400.0, 7 * 86_400.0  # of an idle contact
MIN_WATCHED_TO_SETTLE = 86_400.0  # a day shows what it does by night
MIN_STEADY_TO_SETTLE = 43_200.0  # without a lasting new destination
MAX_PASSING_DESTINATIONS = 3  # new ones in that time which did not last
MAX_SETTLED_DESTINATIONS = 40  # outside ones; a phone has more within the hour


@dataclass(slots=True, eq=False)
class Profile:
    """What one local device usually does. Its times are the seconds for which it was watched."""

    host: bytes  # its host key
    address: bytes  # from which it last sent
    table: ContactTable
    names: DeviceNames = field(default_factory=DeviceNames)
    rows: dict[ContactKey, int] = field(default_factory=dict)  # of its contacts in the table
    watched: float = 0.0
    grew: float = 0.0  # when it last gained a lasting destination
    resumed: float = 0.0  # when the watching began again, after a restart or a long silence
    tidied: float = 0.0  # when idle contacts were last dropped, and `settled` was set
    last_seen: float | None = None  # in traffic time
    inherited: bool = False  # from a habit, which knows destinations only by their networks
    settled: bool = False

    def contacts(self) -> Iterator[Contact]:
        return map(self.table.__getitem__, self.rows.values())

    def contacts_with(self, amounts: dict[str, Floats]) -> Iterator[Contact]:
        """Its contacts with the unfinished period, given what the table's `amounts_now` gave."""
        for row in self.rows.values():
            latest: dict[str, Any] = {name: each.item(row) for name, each in amounts.items()}
            yield self.table[row]._replace(**latest)

    def usual(self) -> list[Contact]:
        """The contacts that are in the profile, the most used first."""
        found = (each for each in self.contacts() if each.in_profile and each.is_use)
        return sorted(found, key=lambda each: (-each.periods, each.first))

    def reconsider_settling(self) -> None:
        """A profile is settled once it is old enough, has stopped growing, and is short."""
        table = self.table.rows.take(np.fromiter(self.rows.values(), np.int64))
        if not self.settled:  # on a settled device, a lasting destination is news instead
            counts = are_lasting(table) & ~table["local"] & ~UPKEEP[table["port"]]
            self.grew = float(table["begun"][counts].max(initial=self.grew))
        self.settled = (
            self.watched >= MIN_WATCHED_TO_SETTLE
            and self.watched - self.grew >= MIN_STEADY_TO_SETTLE
            and self._is_short_and_steady()
        )

    def knows(self, destination: Destination) -> bool:
        """Whether the profile has it, on any port. Servers move within their network."""
        table = self.table.rows
        for (other, _), row in self.rows.items():
            is_same = other == destination or (
                isinstance(destination, bytes)
                and _network_of(destination) == _network_of(table["address"][row].tobytes())
            )
            if is_same and table["periods"][row] and self.table[row].in_profile:
                return True
        return False

    def addresses_of(self, destination: Destination) -> list[bytes]:
        """The addresses under which it has reached or found a destination, the latest first."""
        if isinstance(destination, bytes):
            return [destination]
        called = self.table.rows["address"].item
        found = [called(row) for key, row in self.rows.items() if key[0] == destination]
        found += [at for at, name in reversed(self.names.domains.items()) if name == destination]
        return list(dict.fromkeys(found))

    def rows_for(self, addresses: Iterable[bytes], services: Iterable[int]) -> list[int]:
        """The contacts of flows to these addresses and services."""
        destinations = (self.names.domains.get(each) or each for each in addresses)
        return list(filter(None, map(self.rows.get, zip(destinations, services, strict=True))))

    def rows_begun(self, since: float, services: Collection[int]) -> list[int]:
        """The contacts with these services whose first call came at this date or later."""
        first = self.table.rows["first"]
        return [row for key, row in self.rows.items() if key[1] in services and first[row] >= since]

    def usual_calls(self, before: float) -> list[TrafficMatch]:
        """The profile up to a date. Each contact has one address before any has two."""
        ranked = []
        for contact in (each for each in self.usual() if each.first < before):
            port = contact.port if contact.protocol in (TCP, UDP) else None
            for rank, address in enumerate(self.addresses_of(contact.destination)):
                ranked.append((rank, TrafficMatch(format_address(address), contact.protocol, port)))
        return [match for _, match in sorted(ranked, key=lambda each: each[0])]

    def rows_to_forget(self) -> list[int]:
        """The contacts that have been idle for long, or else those that are too many."""
        rows = np.fromiter(self.rows.values(), np.int64)
        if len(rows) > MAX_CONTACTS_PER_DEVICE:
            return self.table.by_worth(rows, self.watched)[MAX_CONTACTS_PER_DEVICE * 3 // 4 :]
        table = self.table.rows.take(rows)
        lifetimes = np.where(are_lasting(table), LASTING_LIFETIME, PASSING_LIFETIME)
        idle: list[int] = rows[self.watched - table["seen"] > lifetimes].tolist()
        return idle

    def summary(self, site: Site) -> "DeviceSummary":
        mac = site.mac_of(self.host)
        held = site.bindings.addresses_of(mac) if mac else ()
        addresses = tuple(map(format_address, held or [self.address]))
        return DeviceSummary(mac, addresses, self.names.host_name, self.settled, (*self.usual(),))

    def _is_short_and_steady(self) -> bool:
        """Passing UDP peers do not count, as a camera has a new one for each viewer."""
        rows = np.fromiter(self.rows.values(), np.int64)
        table = self.table.rows.take(rows)
        counts = ~table["local"] & ~table["accused"] & ~UPKEEP[table["port"]]
        counts &= (table["answered"] > 0) & (table["is_named"] | (table["protocol"] == TCP))
        found: dict[Destination, float] = {}
        for row, begun in zip(rows[counts].tolist(), table["begun"][counts].tolist(), strict=True):
            name = self.table.destinations[row]
            name = name if isinstance(name, str) else _network_of(name)
            found[name] = min(begun, found.get(name, begun))
        recent = sum(begun > self.watched - MIN_STEADY_TO_SETTLE for begun in found.values())
        return len(found) <= MAX_SETTLED_DESTINATIONS and recent <= MAX_PASSING_DESTINATIONS


@dataclass(frozen=True, slots=True)
class DeviceSummary:
    """A device as the operator sees it."""

    mac: str | None
    addresses: tuple[str, ...]
    name: str | None  # what it calls itself, which is outside text
    settled: bool
    destinations: tuple[Contact, ...]

    def as_json(self) -> dict[str, Any]:
        ports = defaultdict[tuple[str, str], set[int]](set)
        for each in self.destinations:
            found = ports["name" if each.is_named else "address", each.name]
            if each.protocol in (TCP, UDP):
                found.add(each.port)
        return {
            "mac": self.mac,
            "addresses": list(self.addresses),
            "name": self.name,
            "vendor": vendor_of(self.mac) if self.mac else None,
            "random_mac": bool(self.mac and is_random_mac(self.mac)),
            "settled": self.settled,
            "destinations": [{key: text, "ports": sorted(at)} for (key, text), at in ports.items()],
        }


def _network_of(address: bytes) -> bytes:
    """Its /24 or /48."""
    return address[:15] if is_ipv4_address(address) else address[:6]
