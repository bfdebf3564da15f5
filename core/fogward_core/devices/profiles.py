"""The profiles of all local devices, kept up to date from flows and names in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import UDP, FlowBatch, Phase
from fogward_core.base.hashing import service_key
from fogward_core.base.macs import device_key, mac_in
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.base.ports import DNS, UPKEEP
from fogward_core.devices.contacts import (
    MAX_CONTACTS,
    NO_CONTACT,
    ContactCache,
    ContactKey,
    ContactReports,
    ContactTable,
)
from fogward_core.devices.first_calls import are_undecided, first_contact, look_for_lookup
from fogward_core.devices.names import DeviceNames
from fogward_core.devices.profile import MAX_CONTACTS_PER_DEVICE, DeviceSummary, Profile
from fogward_core.devices.saved_profiles import profiles_from, saved_forms
from fogward_core.devices.site import Site
from fogward_core.features.habits import PERIOD
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.features.pipeline import DestinationQuery

MAX_PROFILES = LOCAL_SLOTS * 9 // 8  # within a period; its end brings them back to LOCAL_SLOTS
MAX_NEW_CONTACTS = {True: 128, False: 16}  # of a device in a period: answered, and not
MAX_NAME_ENTRIES = 32_768  # of all devices together
MAX_SILENCE = 43_200.0  # a longer one adds no more to the time for which a device was watched
NEWS_SECONDS = 86_400.0  # after which a new destination under no finding joins the profile

_NAMES_AT_ONCE = 256
# What shows a device's look-ups. Flows alone must be joined by a contact that is `unasked`.
_FLOWS_SHOW, _NAMES_SHOW = 1, 2
_shared_service_key = lru_cache(64)(service_key)  # or each contact would hold a number of its own
_NOBODY = Profile(b"", b"", ContactTable.__new__(ContactTable))  # stands for an outside host


class ClosedPeriod(NamedTuple):
    """What came up in one period."""

    at: float  # Unix seconds
    profiles: list[Profile]  # that had flows or names
    rows: Ints  # of the contacts that had flows


class Profiles:
    """The table of profiles.

    Each flow of a local device belongs to a contact, by the domain under which that device looked
    the address up. Flows are added up in periods of five minutes. The last finished period waits in
    `closed`, for the quiet behaviours to review.
    """

    def __init__(self, site: Site) -> None:
        self.revision = 0  # rises with every period
        self.closed: ClosedPeriod | None = None
        self.contacts = ContactTable()
        self._site = site
        self._cache = ContactCache()
        self._profiles: dict[bytes, Profile] = {}  # by host key
        self._owners = [_NOBODY]  # by the contact's row
        self._active: dict[Profile, None] = {}  # in this period
        self._begun: dict[tuple[Profile, bool], int] = {}  # contacts in it, by `answered`
        self._period: float | None = None
        self.time = self._unix_time = 0.0  # the first is traffic time
        self._names_since_trim = 0
        self._names_time = self._closed_at = 0.0  # of the latest name, and of a close by names

    def __iter__(self) -> Iterator[Profile]:
        return iter(self._profiles.values())

    def of(self, host: bytes) -> Profile | None:
        if mac_in(host) and (profile := self._profiles.get(host)):
            return profile
        return next(filter(None, map(self._profiles.get, self._site.keys_of(host))), None)

    def owner_of(self, row: int) -> Profile:
        return self._owners[row]

    def add_names(self, names: Sequence[NameRecord]) -> None:
        found: dict[bytes, Profile | None] = {}
        if names and names[0].at > max(self._unix_time, self._closed_at) + 2 * PERIOD:
            self.close_period()  # no flow has come to end it
            self._closed_at = names[0].at
        askers: dict[bytes | None, set[Profile]] = defaultdict(set)  # by resolver
        for first in range(0, len(names), _NAMES_AT_ONCE):
            entries = 0
            for record in names[first : first + _NAMES_AT_ONCE]:
                if not (profile := found.get(record.device)):
                    profile = found[record.device] = self._profile_for(record)
                if profile:
                    profile.names.add(record)
                    entries += 1
                    if record.addresses:
                        entries += len(record.addresses)
                        askers[record.resolver].add(profile)
            self._names_since_trim += entries
            if self._names_since_trim > MAX_NAME_ENTRIES // 8:
                self._trim_names()
        for address, its_askers in askers.items():
            if address and (resolver := self._profiles.get(self._key(address))):
                resolver.names.is_resolver |= its_askers != {resolver}
        self._names_time = names[-1].at if names else self._names_time
        self._active.update(dict.fromkeys(filter(None, found.values())))

    def enter(self, period: float, time: float, unix_time: float) -> None:
        """Goes on to a part of the traffic, which ends at this traffic time and date."""
        if self._period is not None and period != self._period:
            self.close_period(min(self._unix_time - self.time % PERIOD + PERIOD, unix_time))
        self._period, self.time, self._unix_time = period, time, unix_time

    def describe(self, query: DestinationQuery) -> tuple[Ints, dict[str, Array]]:
        """Each flow's contact, and the columns of the context that come from profiles."""
        flows, contacts = query.flows, self.contacts
        profiles, which = self._profiles_of(query), query.senders.of_row
        facts = np.array([each for profile in profiles for each in _facts(profile.names)], np.int64)
        revision, lookups, missing, long_names = facts.reshape(-1, 4).take(which, axis=0).T
        keys = query.conversations.view(np.int64) + revision
        rows = self._cache.find(keys)
        named, may_have_one = contacts.rows["is_named"][rows], query.local & ~query.to_group
        if len(missed := np.greater(may_have_one, rows).nonzero()[0]):  # they have NO_CONTACT
            own = map(profiles.__getitem__, which.take(missed).tolist())
            self._find_contacts(own, query, missed, keys, (rows, named))
        # Where no source reports a device's names, its flows show when it looked one up.
        if not all(each.names.has_lookups or each is _NOBODY for each in profiles):
            _add_lookup_times(profiles, which, flows, rows * (lookups < _NAMES_SHOW))
        periods, failed, steadiness, new = contacts.measures.take(rows, axis=0).T
        unasked = lookups + contacts.rows["unasked"][rows] >= _NAMES_SHOW
        is_explained = named | query.to_local | query.to_group | UPKEEP.take(flows.dst_port)
        return rows, {
            "named": named,
            "bare": unasked & ~is_explained,
            "new_destination": new,
            "contact_periods": periods,
            "contact_failed": failed,
            "contact_steadiness": steadiness,
            "host_failed_names": missing,
            "host_long_names": long_names,
        }

    def note(self, rows: Ints, flows: FlowBatch, grown: Array, taught: Mask) -> None:
        """Adds reports to their contacts. `grown` is how much PROGRESS each adds to its flow."""
        of_flows = flows.phase, flows.src_bytes, flows.dst, flows.start, flows.duration
        self.contacts.note(ContactReports(rows, grown, taught, *of_flows))

    def close_period(self, at: float | None = None) -> None:
        """Ends the period, by default at its latest flow."""
        if not self._active:
            return
        table, rows = self.contacts.rows, self.contacts.close_period()
        active, self._active = list(self._active), {}
        owners = list(map(self._owners.__getitem__, rows.tolist()))
        table["seen"][rows] = [each.watched for each in owners]
        closed = table.take(rows)
        for place in are_undecided(closed).nonzero()[0].tolist():
            look_for_lookup(owners[place], rows.item(place))
        if np.count_nonzero(closed["new"]):
            is_old = closed["seen"] - closed["begun"] > NEWS_SECONDS
            table["new"][rows] &= ~is_old | closed["accused"]
        self.contacts.refresh(rows)
        self._begun.clear()
        self.revision += 1
        room = self.contacts.room
        self._tidy(active)
        if self.contacts.room > room:
            rows = rows.compress([self._owners[row] is not _NOBODY for row in rows.tolist()])
        active = [each for each in active if each.host in self._profiles]
        self.closed = ClosedPeriod(at or max(self._unix_time, self._names_time), active, rows)

    def mark(self, rows: Sequence[int] | Ints, *, accused: bool) -> None:
        """Keeps contacts out of their profile, or else vouches for them."""
        rows = np.array([row for row in rows if row != NO_CONTACT], np.int64)
        self.contacts.rows["accused"][rows] = accused
        self.contacts.rows["expected"][rows] = not accused
        self.contacts.refresh(rows)

    def marks_of(self, host: bytes) -> dict[ContactKey, tuple[bool, bool]]:
        """What `mark` has made of each of a device's contacts, for `restore_marks`."""
        profile = self.of(host)
        rows = profile.rows if profile else {}
        marks = self.contacts.rows[["accused", "expected"]][list(rows.values())]
        return dict(zip(rows, marks.tolist(), strict=True))

    def restore_marks(self, host: bytes, marks: Mapping[ContactKey, tuple[bool, bool]]) -> None:
        profile = self.of(host)
        rows = profile.rows if profile else {}
        known = {rows[key]: each for key, each in marks.items() if key in rows}
        for row, each in known.items():
            self.contacts.rows["accused"][row], self.contacts.rows["expected"][row] = each
        self.contacts.refresh(np.array(list(known), np.int64))

    def accept(self, rows: Ints) -> None:
        """Lets contacts join their profiles. Unlike those vouched for, they are still reviewed."""
        self.contacts.rows["accused"][rows] = self.contacts.rows["new"][rows] = False
        self.contacts.refresh(rows[rows != NO_CONTACT])

    def clear_accusation(self, rows: Sequence[int]) -> None:
        """Takes back what `mark` has held against contacts. One that is new stays so."""
        self.contacts.rows["accused"][rows] = False
        self.contacts.refresh(np.array(rows, np.int64))

    def summaries(self) -> list[DeviceSummary]:
        return [each.summary(self._site) for each in sorted(self, key=lambda each: each.address)]

    def save(self) -> Iterator[dict[str, Any]]:
        """One at a time, as all together would take ten times the room of their text."""
        return saved_forms((each for each in self if each.watched), self.contacts)

    def load(self, saved: object) -> None:
        """Raises InputError, and changes nothing, if `saved` is not from `save`."""
        table = ContactTable()
        profiles = profiles_from(saved, table)
        self.contacts, self._profiles = table, {each.host: each for each in profiles}
        owners = {row: each for each in profiles for row in each.rows.values()}
        self._owners = [owners.get(row, _NOBODY) for row in range(len(table.destinations))]
        self._active, self.closed = {}, None
        self._cache.clear()
        self.revision += 1

    def _key(self, address: bytes) -> bytes:
        mac = self._site.bindings.mac_of(address)
        return device_key(mac) if mac else address

    def _profile_for(self, record: NameRecord) -> Profile | None:
        host = self._key(record.device)
        if profile := self._profiles.get(host):
            return profile
        if record.device not in self._site.local:
            return None
        return self._admit(host, record.device, works=_is_answer(record))

    def _profiles_of(self, query: DestinationQuery) -> list[Profile]:
        """The profile of each sender, which is now seen."""
        (hosts, first_rows, of_row), time = query.senders, self.time
        profiles, is_local_at, answered = [], query.local.item, None
        for host, row in zip(hosts, first_rows, strict=True):
            profile = None
            if is_local_at(row) and not (profile := self._profiles.get(host)):
                answered = answered or {-1, *of_row[query.answered].tolist()}
                profile = self._admit(host, query.flows.src.item(row), of_row.item(row) in answered)
            if profile:
                if profile.last_seen is not None and (silence := time - profile.last_seen) > 0:
                    profile.watched += silence if silence < MAX_SILENCE else MAX_SILENCE
                profile.last_seen, self._active[profile] = time, None
            profiles.append(profile or _NOBODY)
        return profiles

    def _admit(self, host: bytes, address: bytes, works: bool) -> Profile | None:
        """A profile for a device that has none. Forged addresses can take half the room at most."""
        if mac_in(host) and self._key(address) == host and address in self._profiles:
            profile = self._profiles.pop(address)  # it began before its MAC was known
        elif len(self._profiles) < (MAX_PROFILES if works else LOCAL_SLOTS // 2):
            profile = Profile(host, address, self.contacts)
        else:
            return None
        profile.host, self._profiles[host] = host, profile
        return profile

    def _find_contacts(
        self,
        profiles: Iterable[Profile],
        query: DestinationQuery,
        missed: Ints,
        cache_keys: Ints,
        found: tuple[Ints, Mask],
    ) -> None:
        """Finds or makes some flows' contacts. `found` gets their rows, and which have a name."""
        flows, quotas, (rows, named) = query.flows, self._begun, found
        columns = [each[missed].tolist() for each in (flows.dst, flows.protocol, flows.dst_port)]
        for profile, at, address, protocol, port in zip(
            profiles, missed.tolist(), *columns, strict=True
        ):
            if (name := profile.names.domain_of_call(address)) is not None:
                named[at] = True
            key = name or address, _shared_service_key(protocol, port)
            if not (row := profile.rows.get(key)):
                answered = query.answered.item(at)
                if (begun := quotas.get((profile, answered), 0)) >= MAX_NEW_CONTACTS[answered]:
                    continue
                quotas[profile, answered] = begun + 1
                if profile is _NOBODY or not self.contacts.room:
                    continue
                contact = first_contact(profile, key, query, at, self._unix_time)
                row = profile.rows[key] = self.contacts.add(contact)
                self._owners[row : row + 1] = [profile]  # which appends a new row's
            rows[at] = row
            self._cache.keep(cache_keys.item(at), row)

    def _tidy(self, active: list[Profile]) -> None:
        """Settles profiles and makes room. Only between periods does no flow wait for a row."""
        for profile in active:
            if hourly := profile.watched >= profile.tidied + 3600:
                profile.tidied = profile.watched
            if hourly or len(profile.rows) > MAX_CONTACTS_PER_DEVICE:
                self._remove(profile.rows_to_forget())
            if hourly:
                profile.reconsider_settling()
        if (excess := len(self._profiles) - LOCAL_SLOTS) > 0:
            hosts = sorted(self._profiles, key=lambda host: -self._profiles[host].watched)
            for host in entries_to_evict(hosts, self._site.sender_of, excess):
                self._remove(list(self._profiles.pop(host).rows.values()))
        if self.contacts.room < MAX_CONTACTS // 8:
            used = np.array([owner is not _NOBODY for owner in self._owners]).nonzero()[0]
            watched = np.array([owner.watched for owner in self._owners])[used]
            ranked = self.contacts.by_worth(used, watched)
            self._remove(entries_to_evict(ranked, self._owners.__getitem__, MAX_CONTACTS // 8))

    def _remove(self, rows: Sequence[int]) -> None:
        for row in rows:
            del self._owners[row].rows[self.contacts.key_of(row)]
            self._owners[row] = _NOBODY
            self.contacts.remove(row)
        if rows:
            self._cache.clear()

    def _trim_names(self) -> None:
        """Over the limit, the devices with the most names lose theirs first."""
        self._names_since_trim = 0
        sizes = {profile: len(profile.names) for profile in self}
        while sum(sizes.values()) > MAX_NAME_ENTRIES:
            most = max(sizes.values())
            for profile in [each for each in sizes if sizes[each] > most // 2]:
                profile.names.shrink()
                sizes[profile] = len(profile.names)


def _facts(names: DeviceNames) -> tuple[int, int, int, int]:
    lookups = _NAMES_SHOW if names.has_lookups else _FLOWS_SHOW * names.shows_lookups
    return names.revision, lookups, names.missing_count, names.most_subdomains


def _add_lookup_times(profiles: list[Profile], which: Ints, flows: FlowBatch, rows: Ints) -> None:
    """Takes flows to port 53 for look-ups, unless their row is NO_CONTACT."""
    if np.count_nonzero(lookups := np.logical_and(flows.dst_port == DNS, rows)):
        lookups &= (flows.protocol == UDP) & (flows.phase != Phase.UPDATE.value)
        lookups &= flows.sampling <= 1  # or the look-ups that were not sampled would seem absent
        for at, start in zip(which[lookups].tolist(), flows.start[lookups].tolist(), strict=True):
            profiles[at].names.add_lookup_time(start)


def _is_answer(record: NameRecord) -> bool:
    return record.kind is NameKind.LOOKUP and record.result is not LookupResult.FAILED
