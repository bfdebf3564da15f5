"""Keeps the sanctions in force: obeys the operator, follows the site, and ends them on time."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

from cachetools import FIFOCache

from fogward_core.base.addresses import format_address, packed_column
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import is_mac
from fogward_core.base.verdicts import Action
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.exemptions import Exemptions
from fogward_core.devices.hosts import HostIdentity, RecordKey, host_key, identify, networks_of
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.response.brokers import with_brokers
from fogward_core.response.evidence import EvidenceTable, HostEvidence
from fogward_core.response.expectations import Expectation, Expectations
from fogward_core.response.finding_table import FindingTable
from fogward_core.response.policy import MAX_MANUAL_BLOCK_SECONDS, Policy
from fogward_core.response.sanction_table import (
    MAX_RECORDS,
    OFFENCE_LIFETIME,
    Offender,
    SanctionTable,
)
from fogward_core.response.sanctions import (
    EXPIRED,
    ActiveSanction,
    Sanction,
    SanctionEvent,
    SavedOffender,
)
from fogward_core.response.scope import follow_device, scope_on


def require_block_length(seconds: float) -> None:
    if not 1 <= seconds <= MAX_MANUAL_BLOCK_SECONDS:
        days = MAX_MANUAL_BLOCK_SECONDS / 86_400
        raise InputError(f"a block lasts from 1 second to {days:g} days")


class Responder:
    """The sanctions of one node, with the operator's orders and the allowlist.

    `Escalation` adds the sanctions that findings earn. Whatever changes a sanction returns the
    events, for the firewall and the log. `now` is monotonic seconds.
    """

    def __init__(self, site: Site, policy: Policy, profiles: Profiles) -> None:
        self.policy = policy
        self.allowlist = site.allowlist
        self.exemptions = Exemptions(site)
        self.expectations = Expectations()
        self.evictions = 0  # records that a full table has dropped
        self._site, self._profiles = site, profiles
        self.cases = EvidenceTable(site)
        self.findings = FindingTable(site)
        self.table = SanctionTable(site)
        self.unix_time = 0.0  # the traffic's
        # Flows that began before a sanction ended must not earn another.
        self.lifted_at = FIFOCache[RecordKey, float](MAX_RECORDS)

    @property
    def revision(self) -> int:
        """Differs whenever the sanctions, the allowlist or the exceptions do."""
        return self.table.revision + self.allowlist.revision + self.expectations.revision

    @property
    def caps(self) -> dict[str, tuple[int, int]]:
        """How much of each cap is used, and its limit."""
        return {
            "blocked_devices": (self.table.blocked_devices, self.policy.max_blocked_devices),
            "local_records": (self.table.records(local=True), MAX_RECORDS),
            "outside_records": (self.table.records(local=False), MAX_RECORDS),
        }

    def standing(self, now: float) -> list[ActiveSanction]:
        return [standing for _, each in self.table if (standing := each.standing(now))]

    def record_of(self, identity: HostIdentity) -> tuple[HostEvidence | None, Offender | None]:
        return self.cases.get(identity.key), self.table.get(identity.key)

    def tick(self, now: float) -> list[SanctionEvent]:
        self.allowlist.expire(now)
        self.expectations.expire(now)
        due = self.table.due(now)
        return [event for key, offender in due for event in self.expire(key, offender, now)]

    def expire(self, key: RecordKey, offender: Offender, now: float) -> list[SanctionEvent]:
        """Ends a record's sanction as served, or forgets a record that is old enough."""
        was_block = offender.sanction is not None and offender.sanction.action is Action.BLOCK
        served = Offender(
            offender.local,
            ends=offender.ends,
            offences=offender.offences + 1,
            blocks=offender.blocks + was_block,
        )
        events = self.lift(key, EXPIRED)
        if events and offender.remembered and now < offender.ends + OFFENCE_LIFETIME:
            self.table.put(key, served)
        return events

    def make_room(self, key: RecordKey, local: bool) -> list[SanctionEvent]:
        """Evicts records from a full table, so that one for `key` fits."""
        evicted = self.table.to_evict(key, local)
        self.evictions += len(evicted)
        cause = "the table of sanctions is full"
        return [event for each in evicted for event in self.lift(each, cause)]

    def block(
        self, host: str, seconds: float, why: str, at: float, now: float
    ) -> list[SanctionEvent]:
        """Blocks a host on the operator's order, which the cap on blocked devices does not bind.

        `at` is the date, for the record.
        """
        identity = identify(host, self._site)
        if exemption := self.exemptions.why(identity):
            raise InputError(f"{identity.host} is never blocked: {exemption}")
        require_block_length(seconds)
        if self._is_contested(identity.address):
            identity = replace(identity, mac=None)
        record = self.table.get(identity.key) or Offender(identity.local)
        scope = scope_on(identity.mac, self._site, identity.host, record.sanction)
        if is_mac(host):  # which means every host behind it
            scope = replace(scope, spared=())
        sanction = Sanction(
            identity.host, Action.BLOCK, 1.0, at, seconds, why, identity.mac, True, scope
        )
        if identity.local:
            profile = self._profiles.of(host_key(identity.key))
            sanction = with_brokers(sanction, record.sanction, profile, self._site)
        blocked = replace(record, ends=now + seconds, sanction=sanction, remembered=True)
        self.table.put(identity.key, blocked)
        return [SanctionEvent("sanction", sanction)]

    def release(self, host: str) -> list[SanctionEvent]:
        """Lifts the sanction on an address or a MAC, and forgets the evidence and the offences."""
        identity = identify(host, self._site)
        names = (identity.mac,) if is_mac(host) else (identity.host, identity.mac or identity.host)
        keys = [
            key
            for key, each in self.table
            if each.sanction and (each.sanction.host in names or each.sanction.mac in names)
        ]
        if not keys:
            raise InputError(f"{host} is under no sanction")
        return [event for key in keys for event in self.lift(key, "released by the operator")]

    def clear(self, host: str) -> list[SanctionEvent]:
        """As `release`, for a host that may be under no sanction."""
        return self.lift(identify(host, self._site).key, "the operator says it is clean")

    def expect(self, expectation: Expectation, now: float) -> list[SanctionEvent]:
        """Adds an exception, and ends the findings and the sanction that it excuses."""
        self.expectations.add(expectation, now)
        identity = identify(expectation.device, self._site)
        present = self._at_present_addresses([expectation])
        for each in self.findings.remembered(identity):
            if any(one.excuses(each.notice.kind, each.peers) for one in present):
                each.excused = True
                self.findings.note_order()
        offender = self.table.get(key := identity.key)
        sanction = offender.sanction if offender else None
        if sanction and any(one.excuses(sanction.kind, sanction.peers) for one in present):
            return self.lift(key, "the operator expects this")
        return []

    def expected_of(self, host: bytes, kind: Kind) -> list[Expectation]:
        """The exceptions for one kind of the device with this host key."""
        if not self.expectations:
            return []
        addresses = map(format_address, self._site.keys_of(host))
        network = f"{format_address(host)}/64"  # the name of an outside IPv6 host
        names = self._site.mac_of(host), network, *addresses
        return self._at_present_addresses(self.expectations.of(names, kind))

    def rename(self, address: bytes, mac: str) -> None:
        """Moves what is held against an address to its device."""
        self.cases.rename(address, mac)
        self.findings.rename(address, mac)

    def allow(self, allowance: Allowance, now: float) -> list[SanctionEvent]:
        self.allowlist.add(allowance, now)
        return self.reconsider()

    def reconsider(self) -> list[SanctionEvent]:
        """Call when the site has changed: a host may have become exempt, or changed its MAC."""
        site, events = self._site, []
        standing = [(key, each, each.sanction) for key, each in self.table if each.sanction]
        addresses = [key for key, *_ in standing if isinstance(key, bytes)]
        exempt = self.exemptions.cover(packed_column(addresses))
        newly_exempt = set(compress(addresses, exempt))
        for key, offender, sanction in standing:
            if isinstance(key, str):
                present = follow_device(sanction, site, offender.ends - sanction.seconds)
                if why := self._why_exempt(present):
                    events += self.lift(key, why)
                elif present != sanction:
                    self.table.put(key, replace(offender, sanction=present))
            elif key in newly_exempt:
                events += self.lift(key, self.exemptions.why(identify(sanction.host, site)))
            elif (mac := offender.local and site.mac_of(key)) and self._may_move(key, mac):
                self.table.remove(key)
                self.rename(key, mac)
                named = replace(sanction, mac=mac, scope=scope_on(mac, site, sanction.host))
                earlier = self.table.get(mac) or offender
                moved = replace(offender, offences=earlier.offences, blocks=earlier.blocks)
                self.table.put(mac, replace(moved, sanction=named))
        return events

    def save(self, now: float) -> list[SavedOffender]:
        return [
            SavedOffender(
                key if isinstance(key, str) else format_address(key),
                each.offences,
                each.ends - now,
                each.sanction,
                each.blocks,
            )
            for key, each in self.table
        ]

    def load(self, saved: Iterable[SavedOffender], now: float) -> None:
        """Restores what `save` gave. Follow it with `reconsider`."""
        for each in saved:
            identity = None if is_mac(each.host) else identify(each.host, self._site)
            local = identity.local if identity else True
            lasting = local or each.offences > 0 or not self.policy.is_short(each.sanction)
            ends = now + each.seconds_left
            offender = Offender(local, each.offences, ends, each.sanction, lasting, each.blocks)
            self.table.put(identity.address if identity else each.host, offender)
            if each.sanction and not identity:
                # It may have claimed an exempt address while the agent was down.
                for binding in self._site.bindings.addresses_of(each.host).values():
                    binding.exempts_device = False

    def _at_present_addresses(self, exceptions: Iterable[Expectation]) -> list[Expectation]:
        """The exceptions, with a destination that is a MAC replaced by each of its addresses."""
        return [
            each if to == each.destination else replace(each, destination=to)
            for each in exceptions
            for to in (networks_of(each.destination, self._site) if each.destination else [None])
        ]

    def _is_contested(self, address: bytes) -> bool:
        """Whether two MACs claim it, so that a block of either might hit the wrong device."""
        binding = self._site.bindings.get(address)
        if binding is None or self._site.bindings.is_sanctioned(binding.mac):
            return False
        return binding.challenger is not None

    def _may_move(self, address: bytes, mac: str) -> bool:
        record = self.table.get(mac)
        return not (record and record.sanction) and not self._is_contested(address)

    def _why_exempt(self, sanction: Sanction) -> str | None:
        """Why a sanctioned device is exempt after all, if it is.

        Only the operator's word or a member's key frees a device. It can announce the rest.
        """
        if why := self.exemptions.why_device(sanction.mac):
            return why
        identity = identify(sanction.host, self._site)
        if sanction.host in sanction.scope.addresses and self._site.is_configured(identity.address):
            return self.exemptions.why(identity)
        return None

    def lift(self, key: RecordKey, cause: str | None) -> list[SanctionEvent]:
        self.cases.close(key)
        offender = self.table.remove(key)
        if lifted := offender and offender.sanction:
            self.lifted_at[key] = self.unix_time
        return [SanctionEvent("release", lifted, cause)] if lifted else []
