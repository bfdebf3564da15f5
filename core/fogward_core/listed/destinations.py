"""`node.listed`: what no device should call, and the exceptions to that."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import format_address, pack_address, packed_column
from fogward_core.base.domains import registrable_domain
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import device_key, is_mac
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.ports import UPKEEP
from fogward_core.devices.contacts import are_in_profile
from fogward_core.devices.device_names import key_of_text
from fogward_core.devices.profile import Profile
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import EVERYWHERE, Site
from fogward_core.listed.answers import ListedAnswers
from fogward_core.listed.entries import Entries
from fogward_core.listed.sources import ListSource, ListSources
from fogward_core.response.responder import Responder

MAX_OTHER_ANSWERS = 8192  # for names that are not listed
MAX_NEW_ANSWERS = 64  # addresses of one device in one step, as each needs a look into its profile
MAX_LOOK_BACK = 2000  # entries of the profiles that one step goes through

_NOWHERE = frozenset(map(pack_address, ("0.0.0.0", "::", "127.0.0.1")))  # as most sinkholes answer


class DeviceDestination(NamedTuple):
    """One device and one destination, as the firewall needs them."""

    mac: str | None  # None if the device is known only by its address
    addresses: tuple[str, ...]  # the device's
    network: str  # an address or a network, never a name


class ListedDestinations:
    """All destinations that must not be called, from any number of named sources.

    A call is stopped if it goes to an address of `sources` or is one of `answers()`, unless it is
    one of `excused()`, its destination is in `spared()`, or the caller is exempt from sanctions.
    The sources are never cut to fit the site, so an `allow` or a new resolver reloads no list.

    A listed name is stopped by the addresses in its answers, and only for the device that asked.
    An address that the device also uses under another name stays open, as on a shared host.
    """

    def __init__(self, site: Site, profiles: Profiles, responder: Responder) -> None:
        self.sources = ListSources()
        self.given = ListedAnswers()
        self._site, self._profiles, self._responder = site, profiles, responder
        self._others: dict[int, str] = {}  # the latest unlisted name, by device and address
        self._to_look_back: list[Profile] = []
        self._excused_answers = 0
        self._examined = Counter[bytes]()  # new addresses in this step, by host key

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def revision(self) -> int:
        """Rises with every change to what the methods for the firewall return."""
        own = self.sources.revision + self.given.revision + self._excused_answers
        return own + self._site.revision + self._responder.expectations.revision

    def put(
        self, name: str, entries: Entries, title: str, *, big: bool = False, ends: float = math.inf
    ) -> None:
        """Adds a source, or replaces the one of that name. It applies to earlier answers too.

        `title` completes "which is ...", as in "blocked by the operator". `ends` is monotonic.
        """
        earlier = self.sources.get(name)
        self.sources.replace(name, ListSource(entries, title, big, ends))
        if earlier:
            self._drop_unlisted()
        if len(entries.names):
            self._to_look_back = list(self._profiles)

    def remove(self, name: str) -> None:
        """Does nothing if there is no such source."""
        self.sources.replace(name, None)
        self._drop_unlisted()

    def tick(self, now: float) -> None:
        if self.sources:
            before = self.sources.revision
            self.sources.expire(now)
            self.given.expire(now)
            if self.sources.revision != before:
                self._drop_unlisted()
            self.look_back()

    def spared(self) -> list[str]:
        """The networks that are never stopped: the local, the protected and the allowed."""
        return [*self._site.local_ranges, *self._responder.exemptions.networks()]

    def answers(self) -> list[DeviceDestination]:
        """The addresses that each device was given for listed names, and must not call."""
        self.look_back()
        held = list(self.given)
        is_open = self.are_spared(packed_column(address for _, address, _ in held))
        is_open |= self._responder.exemptions.cover(packed_column(host for host, _, _ in held))
        devices = {host: self._device(host) for host in {each[0] for each in held}}
        excusing = {host for host in devices if self._responder.expected_of(host, Kind.LISTED)}
        return [
            DeviceDestination(*devices[host], format_address(address))
            for (host, address, name), passes in zip(held, is_open.tolist(), strict=True)
            if not (passes or (host in excusing and self.is_excused(host, [name])))
        ]

    def excused(self) -> list[DeviceDestination]:
        """What each device may call all the same, by `fogward expect DEVICE listed`."""
        found = []
        for host, destination in self._exceptions():
            networks: Sequence[str] = [destination] if destination else EVERYWHERE
            if destination and not looks_like_address(destination):
                profile = self._profiles.of(host)
                domains = profile.names.domains if profile else {}
                names = ((each, self.name_behind(host, each) or "") for each in domains)
                below = (each for each, name in names if f".{name}".endswith(f".{destination}"))
                networks = list(map(format_address, below))
            found += [DeviceDestination(*self._device(host), each) for each in networks]
        return found

    def are_spared(self, addresses: Array) -> Mask:
        site = self._site
        exempt = site.protected.contains(addresses) | site.allowlist.networks.contains(addresses)
        return exempt | site.local.contains(addresses)

    def is_excused(self, host: bytes, peers: Sequence[str]) -> bool:
        expected = self._responder.expected_of(host, Kind.LISTED)
        return any(each.excuses(Kind.LISTED, peers) for each in expected)

    def name_behind(self, host: bytes, address: bytes) -> str | None:
        """The name under which a device got an address, or else its domain."""
        profile = self._profiles.of(host)
        domain = profile.names.domains.get(address) if profile else None
        return self.given.name_of(host, address) or self._other_name(host, address) or domain

    def host_key(self, host: bytes) -> bytes:
        mac = self._site.mac_of(host)
        return device_key(mac) if mac else host

    def follow(self, names: Sequence[NameRecord]) -> list[NameRecord]:
        """Takes names before the profiles do, and returns the devices' own that are listed."""
        if not (self._note_excused(names) or self.sources.has_names):
            self._others.clear()
            return []
        self._examined.clear()
        found, others, lists = [], self._others, self.sources.lists_name
        given, fresh, lookup = self.given.addresses(), set[bytes](), NameKind.LOOKUP
        for record in names:
            if lists(name := record.name):
                if record.kind is not NameKind.HOST_NAME and self._take(record):
                    found.append(record)
                    fresh.update(record.addresses)
            elif record.kind is lookup:  # a device's own word, as in a TLS hello, opens nothing
                for address in record.addresses:
                    others[hash(record.device + address)] = name
                    if address in given or address in fresh:
                        self.given.remove(self.host_key(record.device), address)
        if len(others) > MAX_OTHER_ANSWERS:
            self._others = dict(islice(others.items(), len(others) - MAX_OTHER_ANSWERS // 2, None))
        return found

    def look_back(self) -> bool:
        """Goes on through the answers from before their domain was listed. True if more remain."""
        room = MAX_LOOK_BACK
        self._examined.clear()
        while self._to_look_back and room > 0:
            profile = self._to_look_back.pop()
            if profile.names.is_resolver:
                continue
            # A profile knows only registrable domains, so the whole of one must be listed.
            latest = profile.table.rows["address"]
            known = {latest[row].tobytes(): to for (to, _), row in profile.rows.items()}
            known |= profile.names.domains
            domains = {each for each in known.values() if isinstance(each, str)}
            listed = set(filter(self.sources.lists_domain, domains))
            keys = self._site.keys_of(profile.host)
            for address, domain in reversed(known.items()):
                name = self._other_name(profile.host, address, keys)
                if name and self.sources.lists_name(name):
                    self._give(profile.host, address, name)
                elif domain in listed:
                    self._give(profile.host, address, str(domain))
            room -= len(known) + 10 + 10 * self._examined[profile.host]
        return bool(self._to_look_back)

    def _take(self, record: NameRecord) -> bool:
        """Keeps the addresses of a listed name. A resolver asks for others, and calls none."""
        profile = self._profiles.of(host := self.host_key(record.device))
        if profile.names.is_resolver if profile else record.device not in self._site.local:
            return False
        for address in record.addresses:
            if address != record.resolver:
                self._give(host, address, record.name)
        return True

    def _give(self, host: bytes, address: bytes, name: str) -> None:
        """A sinkhole's answer, such as 0.0.0.0 or its own address, is among the spared."""
        if not self.given.name_of(host, address):
            if address in _NOWHERE or self._examined[host] >= MAX_NEW_ANSWERS:
                return
            self._examined[host] += 1
            if self.are_spared(packed_column([address]))[0] or self._is_shared(host, address, name):
                return
        self.given.add(host, address, name, self._responder.findings.now)

    def _is_shared(self, host: bytes, address: bytes, name: str) -> bool:
        """Whether the device uses the address under an unlisted name, or for DNS or time."""
        other = self._other_name(host, address)
        own = registrable_domain(name)
        if other and registrable_domain(other) == own and not self.sources.lists_name(other):
            return True  # a profile cannot tell the two apart
        if not (profile := self._profiles.of(host)):
            return False
        rows = np.fromiter(profile.rows.values(), np.int64)
        table = profile.table.rows.take(rows)
        is_used = are_in_profile(table) & (table["address"] == packed_column([address]))
        if (is_used & ~table["is_named"] & UPKEEP[table["port"]]).any():
            return True
        used = {profile.table.destinations[row] for row in rows[is_used & table["is_named"]]}
        used.add(registrable_domain(other) if other else profile.names.domains.get(address, own))
        return any(not self.sources.lists_name(str(each)) for each in used - {own})

    def _other_name(self, host: bytes, address: bytes, keys: Sequence[bytes] = ()) -> str | None:
        """The device may have asked from any of its addresses, which are among its `keys`."""
        found = (self._others.get(hash(key + address)) for key in keys or self._site.keys_of(host))
        return next(filter(None, found), None)

    def _drop_unlisted(self) -> None:
        self.given.keep_only(self.sources.lists_name)
        if not self.sources:
            self._others.clear()  # they would go stale

    def _exceptions(self) -> Iterator[tuple[bytes, str | None]]:
        """The host key and the destination of each exception. A local one needs none."""
        for each in self._responder.expectations.ends:
            is_local = "/" not in each.device and not is_mac(each.destination or "")
            if each.kind is Kind.LISTED and is_local:
                yield self.host_key(key_of_text(each.device)), each.destination

    def _note_excused(self, names: Sequence[NameRecord]) -> bool:
        """Returns whether any exception has a destination, for which names must be followed."""
        if domains := tuple(f".{to}" for _, to in self._exceptions() if to):
            self._excused_answers += any(f".{each.name}".endswith(domains) for each in names)
        return bool(domains)

    def _device(self, host: bytes) -> tuple[str | None, tuple[str, ...]]:
        mac = self._site.mac_of(host)
        held = self._site.keys_of(host)[1:] if mac else [host]
        return mac, tuple(map(format_address, held))
