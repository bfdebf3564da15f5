"""The locks of one node: the operator's orders, and what becomes of each connection."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fogward_core.base.addresses import format_address, pack_address, packed_column
from fogward_core.base.flows import TCP, UDP, UNKNOWN
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.macs import format_mac, is_mac
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.devices.device_names import device_text
from fogward_core.devices.exemptions import Exemptions
from fogward_core.devices.hosts import HostIdentity, RecordKey, host_key, identify, name_of_device
from fogward_core.devices.profile import MIN_STEADY_TO_SETTLE, MIN_WATCHED_TO_SETTLE, Profile
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.locks.coverage import (
    PermitSet,
    checked,
    has_destination,
    includes,
    is_name,
    overlap,
    with_all_below,
)
from fogward_core.locks.learning import (
    cached_answers,
    learn_permits,
    peer_at,
    why_cut_off,
    why_unsettled,
    would_refuse,
)
from fogward_core.locks.lock import Lock, LockSource
from fogward_core.locks.openings import are_openings
from fogward_core.locks.permits import ActiveLock, Permit
from fogward_core.locks.record import MAX_RECORDS, LockRecord, read_records, saved_form
from fogward_core.locks.refusals import WEEK, Refusal, RefusalLog

MAX_EDITS, MAX_PERMITS = 256, 1024  # for each device
MAX_REPORTED_AT_ONCE = 32  # of one batch, beside each device's first; the others are only logged


class LockFindings(Protocol):
    """What locks need of a node's findings. `response.refusals` provides it."""

    def accused(self, host: HostIdentity) -> list[str]:
        """The destinations that are under a finding, other than a refusal."""

    def has_alert(self, key: RecordKey) -> bool: ...

    def report(self, host: HostIdentity, refusal: Refusal, rows: Sequence[int]) -> None:
        """`rows` are where the flow memory has its latest connections."""

    def close(self, host: HostIdentity, remaining: Sequence[Refusal], allowed: Permit) -> None:
        """Closes the refusals' findings that the operator has answered."""


class LockProfile(NamedTuple):
    """A device's profile as `fogward profile` shows it."""

    host: HostIdentity
    settled: bool
    why_not_lockable: str | None  # unless forced
    suggested: bool
    lock: Lock | None
    permits: list[Permit]
    refusals: list[Refusal]  # of the last week, the newest first; without a lock, what would be


class Locks:
    """Holds each device to its profile, once it is locked.

    `judge` counts connections by the same openings that `in_force` gives the kernel, so observe
    mode, enforce mode and a replay agree. A device is an address or a MAC, and `at` is Unix
    seconds. An order that cannot be carried out raises InputError, and changes nothing.
    """

    def __init__(
        self, site: Site, profiles: Profiles, exemptions: Exemptions, findings: LockFindings
    ) -> None:
        self.changes = 0  # rises with anything that `save` would give differently
        self.refused = 0  # connections, of all locks since the start
        self.on_refusal: Callable[[RecordKey, Refusal], None] | None = None
        self._site, self._profiles, self._exemptions = site, profiles, exemptions
        self._findings = findings
        self._records: dict[RecordKey, LockRecord] = {}
        self._active: dict[RecordKey, Lock] = {}  # leaves out a device that has become exempt
        self._holders: dict[RecordKey, tuple[str, ...]] = {}  # the addresses of each of those
        self._revision, self._site_revision = 0, -1

    @property
    def revision(self) -> int:
        """Rises whenever `in_force` has changed."""
        self._catch_up()
        return self._revision

    def in_force(self) -> list[ActiveLock]:
        self._catch_up()
        return [
            ActiveLock(
                (key,) if isinstance(key, str) else (),
                self._holders[key],
                lock.openings(),
                lock.permits,
            )
            for key, lock in self._active.items()
        ]

    def locked(self) -> list[tuple[HostIdentity, Lock]]:
        self._catch_up()
        return [(self._identity(key), e.lock) for key, e in self._records.items() if e.lock]

    def lock_of(self, device: str) -> Lock | None:
        return self._find(device)[1].lock if self._records else None

    def why_suspended(self, device: str) -> str | None:
        """Why a device's lock is not in force, if it has one that is not."""
        host, record = self._find(device)
        return self._why_never(host) if record.lock and host.key not in self._active else None

    def suggested(self, among: Iterable[Profile] | None = None) -> list[HostIdentity]:
        """The devices that have been settled for a week, have no alert, and were never unlocked."""
        self._catch_up()
        found = list(filter(self._is_suggested, self._profiles if among is None else among))
        exempt = self._exemptions.cover(packed_column(each.host for each in found)).tolist()
        keys = (self._key(e.host) for e, skip in zip(found, exempt, strict=True) if not skip)
        return list(map(self._identity, keys))

    def why_not_lockable(self, device: str) -> str | None:
        host, record = self._find(device)
        return self._why_never(host) or self._why_forced(host, record)

    def permits(self, device: str, at: float) -> list[Permit]:
        """What its lock allows, or what one would."""
        host, record = self._find(device)
        return record.edited(record.lock.frozen if record.lock else self._learn(host, record, at))

    def profile(self, device: str, at: float) -> LockProfile:
        host, record = self._find(device)
        profile, permits = self._profiles.of(host.address), self.permits(device, at)
        log = record.refusals if record.lock else would_refuse(profile, permits, self._site, at)
        accused = [each.destination for each in self._accused(host)]
        refusals = [
            each._replace(accused=any(has_destination(a, e) for a in accused for e in each.peers))
            for each in log.recent(at)
        ]
        why_not = self.why_not_lockable(device)
        suggested = bool(profile and not why_not and self._is_suggested(profile))
        settled = bool(profile and profile.settled)
        return LockProfile(host, settled, why_not, suggested, record.lock, permits, refusals)

    def lock(
        self,
        device: str,
        at: float,
        *,
        force: bool = False,
        mud: Iterable[Permit] | None = None,
        automatic: bool = False,
    ) -> Lock:
        """Freezes a device's profile, or enforces a MUD file's permits, which need no profile."""
        host, record = self._find(device)
        if reason := self._why_never(host):
            raise InputError(f"{host.host} cannot be locked: {reason}")
        if mud is None and record.lock and record.lock.source != "mud":
            return record.lock  # or locking again would take in what it has tried since
        reason = self._why_forced(host, record) if mud is None else None
        if reason and not force:
            raise InputError(f"{host.host} is not locked, as {reason}; --force locks it anyway")
        permits = self._learn(host, record, at) if mud is None else list(map(checked, mud))
        if len(permits) > MAX_PERMITS:
            raise InputError(f"a lock holds {MAX_PERMITS:,} entries, and this has {len(permits):,}")
        source: LockSource = "mud" if mud is not None else "automatic" if automatic else "operator"
        lock = Lock(at, source, bool(reason), tuple(permits))
        if earlier := record.lock:
            lock.held, lock.others = earlier.held, earlier.others
        self._keep(host.key, replace(record, lock=lock))
        if not earlier:
            self._seed(lock, host, record, at)
        return lock

    def unlock(self, device: str) -> Lock:
        host, record = self._find(device)
        if not record.lock:
            raise InputError(f"{host.host} is not locked")
        self._keep(host.key, replace(record, lock=None, was_unlocked=True))
        return record.lock

    def add(self, device: str, permit: Permit) -> Permit:
        """Allows something for good, and closes its refusal. Returns the entry as it is kept."""
        host, record = self._find(device)
        permit = self._as_kept(permit)
        added = [*(each for each in record.added if not includes(permit, each)), permit]
        removed = [each for each in record.removed if not includes(permit, each)]

        def is_allowed(refusal: Refusal) -> bool:
            if refusal.lookup:
                return has_destination(permit.destination, refusal.destination)
            places = (refusal.permit._replace(destination=each) for each in refusal.peers)
            return any(includes(permit, each) for each in places)

        left = [each for each in record.refusals if not is_allowed(each)]
        self._edit(host, replace(record, added=added, removed=removed, refusals=RefusalLog(left)))
        self._findings.close(host, left, permit)
        return permit

    def remove(self, device: str, permit: Permit, at: float) -> list[Permit]:
        """Takes entries out for good, and returns them. A name stands for all below it too."""
        host, record = self._find(device)
        permits, given, permit = self.permits(device, at), checked(permit), self._as_kept(permit)
        if any(each.destination == given.destination for each in permits):
            permit = permit._replace(destination=given.destination)
        permit = permit._replace(destination=with_all_below(permit.destination))
        gone = [each for each in permits if includes(permit, each)]
        if not gone:
            if wider := [each.destination for each in permits if overlap(permit, each)]:
                raise InputError(
                    f"that is only a part of the entry for {wider[0]}: remove the whole entry, "
                    "and add what the device needs"
                )
            raise InputError(
                f"the profile of {host.host} has no such entry for {given.destination}"
            )
        added = [each for each in record.added if each not in gone]
        removed = list(dict.fromkeys([*record.removed, permit]))
        self._edit(host, replace(record, added=added, removed=removed))
        return gone

    def snapshot(self, device: str) -> LockRecord:
        """A device's lock and edits as they stand, with which `restore` undoes an order."""
        return replace(self._find(device)[1])

    def restore(self, device: str, snapshot: LockRecord) -> None:
        host, record = self._find(device)
        self._keep(host.key, replace(snapshot))
        if snapshot.lock and not record.lock:  # its names may have moved meanwhile
            self._seed(snapshot.lock, host, snapshot, snapshot.lock.at)

    def follow_names(self, names: Sequence[NameRecord]) -> bool:
        """Opens the addresses in locked devices' answers, and returns whether any was new."""
        self._catch_up()
        if not self._active:
            return False
        before, outside = self._revision, Counter[tuple[RecordKey, str]]()
        for each in names:
            key = self._key(each.device)
            if each.mac != UNKNOWN and not self._site.bindings.get(each.device):
                key = key if key in self._active else format_mac(each.mac)
            if each.kind is not NameKind.LOOKUP or not (lock := self._active.get(key)):
                continue
            if each.addresses and lock.trusts(each.resolver):
                self._revision += lock.add_answer(each.name, each.addresses)
            if lock.should_report(each):
                outside[key, each.name] += 1
        self.changes += self._revision - before
        at = names[-1].at if names else 0.0
        self._refuse(
            (key, Refusal(name, None, None, True, times, at, at), [])
            for (key, name), times in outside.items()
        )
        return self._revision != before

    def judge(self, batch: FeatureBatch) -> None:
        """Counts the new connections of locked devices as passed or refused."""
        self._catch_up()
        if not self._active:
            return
        is_locked = batch.senders.rows_where(lambda host: self._key(host) in self._active)
        rows, flows = np.flatnonzero(is_locked & batch.local & are_openings(batch)), batch.flows
        ports = flows.dst_port[rows] * np.isin(flows.protocol[rows], (TCP, UDP))
        columns = batch.hosts[rows], flows.dst[rows], flows.protocol[rows], ports
        calls = defaultdict[tuple[bytes, bytes, int, int], list[int]](list)
        for row, *call in zip(rows.tolist(), *(each.tolist() for each in columns), strict=True):
            calls[tuple(call)].append(row)
        self.changes += bool(calls)
        to_group, refused = batch["to_group"], []
        for (host, address, protocol, port), alike in calls.items():
            lock = self._active[key := self._key(host)]
            # A log tells of a connection at its end, and so of some that began before the lock.
            if not (its := [e for e in alike if not flows.start[e] < lock.at <= flows.observed[e]]):
                continue
            if to_group[its[0]] or lock.allows(address, protocol, port):
                lock.passed += len(its)
                continue
            lock.refused += len(its)
            self.refused += len(its)
            name = lock.name_of(address)
            place = (
                name if name and address not in self._site.local else peer_at(address, self._site)
            )
            service = protocol, port if protocol in (TCP, UDP) else None
            seen = batch.unix_time.item(its[0]), batch.unix_time.item(its[-1])
            refusal = Refusal(place, *service, False, len(its), *seen, address)
            refused.append((key, refusal, batch.rows[its].tolist()))
        self._refuse(refused)

    def save(self) -> list[dict[str, Any]]:
        return list(self.saved_forms())

    def saved_forms(self) -> Iterator[dict[str, Any]]:
        """What `save` gives, one device at a time. The node may go on in between."""
        self._catch_up()
        records = list(self._records.items())
        return ({"device": device_text(host_key(key)), **saved_form(e)} for key, e in records)

    def load(self, saved: object) -> None:
        """Raises InputError, and changes nothing, if `saved` is not from `save`."""
        records, self._records = read_records(saved), {}
        for key, record in records.items():
            self._keep(key, record)
        self._active, self._holders, self._revision = {}, {}, self._revision + 1

    def _key(self, host: bytes) -> RecordKey:
        return self._site.mac_of(host) or host

    def _identity(self, key: RecordKey) -> HostIdentity:
        if isinstance(key, str):
            return HostIdentity(name_of_device(key, self._site), host_key(key), True, key)
        return HostIdentity(format_address(key), key, True, None)

    def _find(self, device: str) -> tuple[HostIdentity, LockRecord]:
        self._catch_up()
        host = identify(device, self._site)
        return host, self._records.get(host.key) or LockRecord()

    def _edit(self, host: HostIdentity, record: LockRecord) -> None:
        if not host.local:
            raise InputError(f"{host.host} is not a local device, and so has no profile")
        if len(record.added) + len(record.removed) > MAX_EDITS:
            raise InputError(f"a profile takes {MAX_EDITS} additions and removals at most")
        self._keep(host.key, record)

    def _keep(self, key: RecordKey, record: LockRecord) -> None:
        if key not in self._records and len(self._records) >= MAX_RECORDS:
            raise InputError(f"a node holds the locks and edits of {MAX_RECORDS:,} devices at most")
        self._records[key] = record
        if record.lock:
            record.lock.configure(record.edited(record.lock.frozen), self._site)
        self._revision, self._site_revision = self._revision + 1, -1
        self.changes += 1

    def _catch_up(self) -> None:
        """Follows the site: a device's MAC may be known now, or it or its peers may have moved."""
        site = self._site
        if not self._records or self._site_revision == site.revision:
            return
        records = self._records
        for address in [key for key in records if isinstance(key, bytes)]:
            if (mac := site.mac_of(address)) and mac not in records:
                records[mac] = records.pop(address)
                self.changes += 1
        locks = {key: each.lock for key, each in records.items() if each.lock}
        site.bindings.set_locked({key for key in locks if isinstance(key, str)})
        self._site_revision = site.revision
        exempt = self._exemptions.cover(packed_column(map(host_key, locks))).tolist()
        self._active = {
            k: e for (k, e), skip in zip(locks.items(), exempt, strict=True) if not skip
        }
        holders = {
            key: tuple(map(format_address, site.keys_of(host_key(key))[isinstance(key, str) :]))
            for key in self._active
        }
        moved = [each.catch_up() for each in self._active.values()]
        self._revision += any(moved) or holders != self._holders
        self._holders = holders

    def _why_never(self, host: HostIdentity) -> str | None:
        if self._site.is_gateway(host.address):
            return "it is this gateway"
        if is_mac(host.host) and self._site.bindings.is_shared(host.host):
            return "it carries the packets of many hosts; lock those by their addresses"
        return self._exemptions.why(host) or (None if host.local else "it is not a local device")

    def _why_forced(self, host: HostIdentity, record: LockRecord) -> str | None:
        profile = self._profiles.of(host.address)
        if (reason := why_unsettled(profile)) or not profile:
            return reason
        decided = PermitSet([*record.added, *record.removed])
        return why_cut_off(profile, list(filter(decided.is_clear_of, self._accused(host))))

    def _is_suggested(self, profile: Profile) -> bool:
        settled_at = max(MIN_WATCHED_TO_SETTLE, profile.grew + MIN_STEADY_TO_SETTLE)
        if not profile.settled or profile.watched < settled_at + WEEK:
            return False
        record = self._records.get(key := self._key(profile.host))
        if (record and (record.lock or record.was_unlocked)) or self._findings.has_alert(key):
            return False
        return not self._why_forced(self._identity(key), record or LockRecord())

    def _as_kept(self, permit: Permit) -> Permit:
        """An operator's entry, with a local device by its MAC."""
        permit = checked(permit._replace(source="operator"))
        place = permit.destination
        if looks_like_address(place) and not is_mac(place) and "/" not in place:
            place = peer_at(pack_address(place), self._site)
        return permit._replace(destination=place)

    def _accused(self, host: HostIdentity) -> list[Permit]:
        return [Permit(with_all_below(each)) for each in self._findings.accused(host)]

    def _learn(self, host: HostIdentity, record: LockRecord, at: float) -> list[Permit]:
        if not (profile := self._profiles.of(host.address)):
            return []
        refused = (each.permit for each in record.refusals.recent(at) if not each.lookup)
        return learn_permits(profile, self._site, [*record.removed, *self._accused(host), *refused])

    def _seed(self, lock: Lock, host: HostIdentity, record: LockRecord, at: float) -> None:
        """Gives a lock the answers that its device may still have cached."""
        if not (profile := self._profiles.of(host.address)):
            return
        # A resolver of its own may have given it these, under an earlier lock.
        refused = {e.address for e in record.refusals.recent(at) if not is_name(e.destination)}
        for name, addresses in cached_answers(profile, lock):
            self._revision += lock.add_answer(name, [e for e in addresses if e not in refused])

    def _refuse(self, refusals: Iterable[tuple[RecordKey, Refusal, list[int]]]) -> None:
        """Logs and reports refusals, each with the flow memory's rows of its connections."""
        reported: set[RecordKey] = set()
        for number, (key, refusal, rows) in enumerate(refusals):
            self.changes += 1
            logged = self._records[key].refusals.add(refusal)
            if number < MAX_REPORTED_AT_ONCE or key not in reported:
                reported.add(key)
                self._findings.report(self._identity(key), logged, rows)
            if self.on_refusal:
                self.on_refusal(key, refusal)
