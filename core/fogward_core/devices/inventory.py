"""The inventory: every local device, with its names, its dates and its traffic."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fogward_core.base.addresses import format_address, is_ipv4_address, is_link_local
from fogward_core.base.clock import MAX_TRUSTED_LEAP
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.host_text import looks_like_address, read_mac
from fogward_core.base.macs import device_key, format_mac, mac_in
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.notices import Notice
from fogward_core.devices.device_names import (
    OperatorNames,
    device_text,
    folded,
    has_address,
    key_of_text,
    readable,
)
from fogward_core.devices.device_record import DeviceRecord, Proof
from fogward_core.devices.hosts import identify
from fogward_core.devices.newcomers import NEW_SECONDS, Newcomers, is_known_otherwise
from fogward_core.devices.sightings import DeviceSightings, WaitingFlows
from fogward_core.devices.site import Site
from fogward_core.devices.traffic import MAX_LAG, DeviceTraffic, TrafficSeries
from fogward_core.errors import InputError
from fogward_core.features.pipeline import FeatureBatch

MAX_DEVICES = 2304
MAX_UNANSWERED = 256  # bare addresses that nobody has answered, which are most likely forged
EVICTED_AT_ONCE = 128
# Of absence, after which a device is forgotten. One that an operator has named never is.
LIFETIMES = {Proof.NONE: 86_400.0, Proof.ANSWERED: 30 * 86_400.0, Proof.CONFIRMED: 90 * 86_400.0}
MAX_LISTED_NAMESAKES = 5

_TIDY_SECONDS = 3600.0
_CHANGE_SECONDS = 10.0  # within which the inventory follows a change of the site


class UnknownName(InputError):
    """No device has the name that was given."""


class Inventory:
    """The local devices. A device is a MAC where that is known, and otherwise an address.

    What it gathered under an address follows it once its MAC is learnt. Flows wait, and are added
    up many at a time; call `catch_up` before reading dates or traffic. Nothing here has any effect
    on features or verdicts.

    An operator's name is an order. The name that a device announces is only its own word: it never
    displaces an operator's, and it stands for a device only while no other has ever announced it.
    """

    def __init__(self, site: Site) -> None:
        self.revision = 0  # rises when there is anything new to save
        self.news = 0  # rises when that should not wait
        self.date = 0.0  # Unix seconds, of the latest flow or name, plus the silence since
        self.given_names = OperatorNames()
        self.records: dict[bytes, DeviceRecord] = {}  # by host key
        self.traffic = DeviceTraffic(MAX_DEVICES)
        self.newcomers = Newcomers()
        self.forgets_absent = True
        self._site = site
        self._notices = deque[Notice](maxlen=64)  # a replay never takes them
        self._waiting = WaitingFlows()
        self._is_backlog = False  # the flows that wait are out of step, and count in no series
        self._caught_up = 0.0
        self._traffic_time: float | None = None
        self._now: float | None = None
        self._site_revision = -1
        self._may_evict = True
        self._tidied = 0.0  # by the seconds for which the site had been watched

    def __iter__(self) -> Iterator[DeviceRecord]:
        return iter(list(self.records.values()))

    def __len__(self) -> int:
        return len(self.records)

    def key_of(self, host: bytes) -> bytes:
        """The host key of the device at an address. A lease counts until the device is heard."""
        site = self._site
        if mac_in(host):
            return host
        mac, lease = site.bindings.mac_of(host), site.bindings.leases.get(host)
        if lease and not site.bindings.get(host) and host in site.own:
            mac = lease.mac
        return device_key(mac) if mac else host

    def find(self, host_or_mac: str) -> DeviceRecord | None:
        return next(filter(None, map(self.records.get, self._keys_of_text(host_or_mac))), None)

    def name_of(self, host_or_mac: str) -> str | None:
        """The name to show for an address or a MAC. Any other text has none."""
        return next(filter(None, map(self.shown_name, self._keys_of_text(host_or_mac))), None)

    def shown_name(self, key: bytes) -> str | None:
        """The operator's name, or else the device's own, which is marked if it could mislead."""
        if given := self.given_names.get(key):
            return given
        record = self.records.get(key)
        if not (name := record.own_name if record else None):
            return None
        misleads = has_address(name) or self.given_names.is_imitated_by(name)
        return f'self-named "{name}"' if misleads else name

    def resolve(self, text: str) -> str:
        """The MAC, or else the address, of the device with this name.

        An address, a network or a MAC comes back unchanged. Raises InputError if the name fits no
        device or several.
        """
        if looks_like_address(text):
            return read_mac(text) or text
        self.catch_up()
        if key := self.given_names.holder_of(text):
            return device_text(key)
        wanted = folded(text)
        found = [] if has_address(text) else [each for each in self if _has_had(each, wanted)]
        if not found:
            raise UnknownName(
                f"{text[:70]!r} is not an address, a MAC or the name of a device. "
                "`fogward devices` lists them"
            )
        if len(found) > 1:
            listed = ", ".join(self._describe(each) for each in found[:MAX_LISTED_NAMESAKES])
            raise InputError(
                f"{len(found)} devices have called themselves {text!r}: {listed}"
                f"{' and more' * (len(found) > MAX_LISTED_NAMESAKES)}. Use the address or the MAC, "
                "or give the right one that name with `fogward name`"
            )
        return device_text(found[0].key)

    def set_name(self, host_or_mac: str, name: str) -> tuple[str, str]:
        """Gives or removes an operator's name. Returns the MAC or address, and its earlier name."""
        self.catch_up()
        identity = identify(host_or_mac, self._site)
        keys = self._keys_of_text(host_or_mac) or [identity.address]
        key = next(filter(self.given_names.get, keys), keys[0])
        if not (identity.local or self.given_names.get(key)):
            raise InputError(f"{identity.host} is not a local device, so it cannot have a name")
        earlier = self.given_names.get(key) or ""
        self.given_names.set(key, name)
        if record := self.records.get(key):
            if not (self.given_names.get(key) or record.last_seen or record.proof):
                self._forget(record)  # it was listed for its name alone
        elif self.given_names.get(key):
            self._may_evict = True
            self.admit(key)
        return device_text(key), earlier

    def load_names(self, saved: Mapping[str, str]) -> None:
        """Restores what `given_names.save` gave."""
        self.given_names.load(saved)
        for key in self.given_names:
            if key not in self.records:
                self._may_evict = True
                self.admit(key)

    def take_name(self, record: DeviceRecord, spelled: str) -> None:
        """Takes the name that a device announced, as a NameRecord spells it."""
        if (name := readable(spelled)) and name != record.own_name:
            record.announce(name)
            self.revision += 1

    def addresses_of(self, record: DeviceRecord) -> list[bytes]:
        """Its addresses now, the main one first; or else its last, unless another has taken it."""
        bindings, mac = self._site.bindings, mac_in(record.key)
        if not mac:
            return [record.key]
        held = [each for each in bindings.addresses_of(mac) if bindings.mac_of(each)]
        last = record.address
        if not held:
            return [last] if last and self.key_of(last) in (last, record.key) else []
        if last and not any(map(is_ipv4_address, held)) and last not in held:
            held += [last] * (self.key_of(last) == record.key)  # its lease still stands
        if len(held) > 1:
            main = bindings.main_address(mac)
            leased = [e for e in held if bindings.is_leased_to(e, mac)]
            held.sort(key=lambda each: (each not in leased, each != main, is_link_local(each)))
        return held

    def host_of(self, record: DeviceRecord, addresses: Sequence[bytes]) -> str:
        """Its address now, or else its MAC. `addresses` are from `addresses_of`."""
        is_own = addresses and self.key_of(addresses[0]) == record.key
        return device_text(addresses[0] if is_own else record.key)

    def series_of(self, record: DeviceRecord) -> list[TrafficSeries]:
        """Its traffic over time, the finest series first. Each ends with the present."""
        return self.traffic.series(record.row, record.first_seen or self.date, self.date)

    def take_notices(self) -> list[Notice]:
        """The news of new devices that no call has returned yet."""
        if self.newcomers.is_settled or self._site_revision != self._site.revision:
            self.catch_up()
        return [self._notices.popleft() for _ in range(len(self._notices))]

    def is_new(self, record: DeviceRecord) -> bool:
        return record.joined is not None and self.date - record.joined < NEW_SECONDS

    def note(self, batch: FeatureBatch, out_of_step: bool) -> None:
        """Counts a batch of flows for the devices at both their ends."""
        time, date = batch.traffic_time.item(-1), batch.unix_time.item(-1)
        if date > self.date + MAX_TRUSTED_LEAP:
            date = min(date, time)  # or one stray stamp would end every series
        is_set_back = not out_of_step and date < self.date - MAX_LAG
        if is_set_back or out_of_step != self._is_backlog:
            self._add_up()
        self._is_backlog = out_of_step
        self._waiting.add(batch, date)
        if not out_of_step:
            self.date, self._now = date, None
            self.newcomers.watch(time - (self._traffic_time or time))
            self._traffic_time = time
        if self._waiting.is_full:
            self._add_up()
        # Flows must not wait until their addresses have changed hands.
        has_changed = self._site_revision != self._site.revision
        if abs(self.date - self._caught_up) > (_CHANGE_SECONDS if has_changed else _TIDY_SECONDS):
            self.catch_up()

    def add_names(self, names: Sequence[NameRecord]) -> None:
        """Takes the names that devices announced."""
        for name in [each for each in names if each.kind is NameKind.HOST_NAME]:
            key, bindings = self.key_of(name.device), self._site.bindings
            speaker = None if name.mac == UNKNOWN else bindings.device_of(format_mac(name.mac))
            if speaker and mac_in(key) not in (None, speaker):
                continue  # it asked for the address of another
            is_local = key in self.records or name.device in self._site.local
            if is_local and (record := self.records.get(key) or self.admit(key)):
                self.take_name(record, name.name)
                record.address = record.address or name.device
                record.speaker = None if mac_in(key) else speaker
                record.see(name.at, max(name.at, record.last_seen or 0))
                self.date = self.date or name.at

    def tick(self, now: float) -> None:
        """Lets the date go on while no flow comes. `now` is monotonic seconds."""
        if self.date and self._now is not None:
            self.date += now - self._now
        self._now = now

    def catch_up(self) -> None:
        """Brings every record up to date, and finds the devices that are new."""
        if self._site_revision != self._site.revision:
            self._follow_site()
        self._add_up()
        self._may_evict, self._caught_up = True, self.date
        for record in self.newcomers.due(self.date):
            self._announce(record)
        if self.forgets_absent and self.newcomers.watched >= self._tidied + _TIDY_SECONDS:
            self._tidied = self.newcomers.watched
            self._forget_absent()

    def admit(self, key: bytes) -> DeviceRecord | None:
        """A record for a device that has none, if room can be made."""
        if len(self.records) >= MAX_DEVICES and self._may_evict:
            self._may_evict = False  # until more flows are added up, so that a flood costs little
            for record in sorted(self, key=self._worth)[:EVICTED_AT_ONCE]:
                self._forget(record)
        if len(self.records) >= MAX_DEVICES or self._site.is_gateway(key):
            return None
        record = self.records[key] = DeviceRecord(key, self.traffic.new_row())
        record.is_unannounced = self.newcomers.is_settled and not self.given_names.get(key)
        self._note_place(record)
        self.revision += 1
        return record

    def _keys_of_text(self, host_or_mac: str) -> list[bytes]:
        try:
            key = key_of_text(host_or_mac)
        except InputError:
            return []
        if mac := mac_in(key):
            return [key, device_key(self._site.bindings.device_of(mac))]
        return [self.key_of(key), key]

    def _describe(self, record: DeviceRecord) -> str:
        addresses = self.addresses_of(record)[:1] if mac_in(record.key) else []
        return " at ".join([device_text(record.key), *map(format_address, addresses)])

    def _add_up(self) -> None:
        if not self._waiting:
            return
        seen, self._may_evict = self._waiting.take(self.traffic.max_backdating), True
        records = list(map(self.records.get, seen.hosts))
        if None in records:
            self._find_or_admit(seen, records)
        facts = seen.proofs, seen.has_called, seen.first, seen.last
        for record, proof, has_called, first, last in zip(
            records, *(each.tolist() for each in facts), strict=True
        ):
            if not record:
                continue
            record.see(first, max(last, record.last_seen or 0) if self._is_backlog else last)
            if proof > record.proof:
                record.proof = Proof(proof)
            if record.is_unannounced and has_called:
                self.newcomers.waiting.setdefault(record, min(first, self.date))
        rows = np.array([each.row if each else -1 for each in records], np.int64)[seen.host_of_end]
        listed = np.flatnonzero(rows >= 0)
        dates = None if self._is_backlog else seen.dates[listed]
        self.traffic.add(rows[listed], seen.amounts.take(listed, axis=1), dates)
        self.revision += 1

    def _find_or_admit(self, seen: DeviceSightings, records: list[DeviceRecord | None]) -> None:
        """Fills the gaps in `records`. The surest hosts get the room first."""
        unanswered = sum(not (each.proof or mac_in(each.key)) for each in self.records.values())
        proofs: list[int] = seen.proofs.tolist()
        for at in np.argsort(-seen.proofs, kind="stable").tolist():
            if records[at]:
                continue
            records[at] = self.records.get(key := self.key_of(seen.hosts[at]))
            is_doubtful = not (records[at] or proofs[at] or mac_in(key))
            if not is_doubtful or (unanswered := unanswered + 1) <= MAX_UNANSWERED:
                records[at] = records[at] or self.admit(key)
        for at, record in enumerate(records):  # room may have been made at their cost
            if record and self.records.get(record.key) is not record:
                records[at] = None

    def _follow_site(self) -> None:
        """Lists the devices that hold a lease, and moves records from an address to its MAC."""
        site = self._site
        self._site_revision = site.revision
        for record in self:
            self._note_place(record)
            if not record.shares_mac and (key := self.key_of(record.key)) != record.key:
                self._move(record, key)
        for address, lease in site.bindings.leases.items():
            # An address that is bound to a MAC may still be taken for its last holder's.
            key = device_key(lease.mac) if mac_in(self.key_of(address)) else address
            if holder := self.records.get(key) or (address in site.local and self.admit(key)):
                holder.proof = Proof.CONFIRMED
                if not (holder.address and holder.last_seen and is_ipv4_address(holder.address)):
                    holder.address = address
                # A lease is old news, which does not displace what the device has said since.
                if readable(lease.name) not in holder.former_names:
                    self.take_name(holder, lease.name)

    def _note_place(self, record: DeviceRecord) -> None:
        bindings = self._site.bindings
        if mac := mac_in(record.key):
            held = bindings.addresses_of(mac)
            if held and not (record.address in held and is_ipv4_address(record.address)):
                record.address = bindings.main_address(mac) or record.address
        elif binding := bindings.get(record.key):
            record.shares_mac |= bindings.is_shared(binding.mac)

    def _move(self, record: DeviceRecord, key: bytes) -> None:
        address = record.key
        self.given_names.move(address, key)
        if record.speaker not in (None, mac_in(key)):  # another device spoke under this address
            record.own_name, record.former_names = None, ()
        if known := self.records.get(key):
            known.absorb(record)
            self.traffic.merge(record.row, known.row)
            self._forget(record)
        else:
            self.records[key] = self.records.pop(address)
            record.key, record.address = key, address
        self.revision += 1

    def _announce(self, record: DeviceRecord) -> None:
        is_due, record.is_unannounced = record.is_unannounced, False
        if not is_due or is_known_otherwise(record, self.records.values()):
            return
        record.joined = record.last_seen or self.date
        if reason := self.newcomers.reason_for(record):
            self.news += 1
            host, mac = self.host_of(record, self.addresses_of(record)), mac_in(record.key)
            self._notices.append(Notice("new-device", host, record.joined, reason, mac))

    def _worth(self, record: DeviceRecord) -> tuple[bool, Proof, float]:
        """A device's stay counts for it and its absence against it, so a flood displaces itself."""
        first, last = record.first_seen or self.date, record.last_seen or self.date
        is_named = self.given_names.get(record.key) is not None
        return is_named, record.proof, (last - first) - (self.date - last) / 100

    def _forget_absent(self) -> None:
        leases = self._site.bindings.leases
        for record in self:
            if record.last_seen is None:  # it is listed for its lease alone
                absence = 0.0 if record.address in leases else math.inf
            else:  # by the time watched too, as the clock may have leapt
                absence = min(self.date - record.last_seen, self.newcomers.watched)
            if absence > LIFETIMES[record.proof] and not self.given_names.get(record.key):
                self._forget(record)

    def _forget(self, record: DeviceRecord) -> None:
        del self.records[record.key]
        self.newcomers.waiting.pop(record, None)
        self.traffic.release(record.row)


def _has_had(record: DeviceRecord, name: str) -> bool:
    return name in map(folded, (record.own_name, *record.former_names) if record.own_name else ())
