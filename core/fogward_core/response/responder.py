"""Turns evidence into sanctions, ends them when their time is up, and obeys the operator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.addresses import ADDRESS, format_address
from fogward_core.base.flows import TCP
from fogward_core.base.macs import is_mac
from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.evidence import EvidenceTable, HostEvidence
from fogward_core.behaviours.reasons import describe_departure, describe_evidence
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.exemptions import Exemptions
from fogward_core.devices.hosts import HostIdentity, RecordKey, identify, name_of_device
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.response.alerts import AlertThrottle
from fogward_core.response.policy import MAX_MANUAL_BLOCK_SECONDS, Policy
from fogward_core.response.sanction_table import (
    MAX_RECORDS,
    OFFENCE_LIFETIME,
    Offender,
    SanctionTable,
)
from fogward_core.response.sanctions import (
    ActiveSanction,
    Sanction,
    SanctionEvent,
    SavedOffender,
    Scope,
)
from fogward_core.response.scope import follow_device, scope_on

HANDSHAKES_THAT_PROVE = 10
MIN_LIMIT_STRENGTH, MAX_LIMIT_STRENGTH = (
    0.5,
    0.99,
)  # it holds something back, and lets something through
MAX_SANCTIONS_PER_MAC = 4  # of the hosts behind a shared MAC, each by its own address
MIN_TIGHTENING = 0.1  # the least that is worth a change of the firewall


class Responder:
    """`now` is monotonic seconds. Whatever changes a sanction returns the events."""

    def __init__(self, site: Site, policy: Policy) -> None:
        self.policy = policy
        self.allowlist = site.allowlist
        self.exemptions = Exemptions(site)
        self.evictions = 0  # records that a full table has dropped
        self._site = site
        self._cases = EvidenceTable(site)
        self._table = SanctionTable(site)
        self._throttle = AlertThrottle(site)

    @property
    def revision(self) -> int:
        """Differs whenever the sanctions or the allowlist do."""
        return self._table.revision + self.allowlist.revision

    @property
    def caps(self) -> dict[str, tuple[int, int]]:
        """How much of each cap is used, and its limit."""
        return {
            "blocked_devices": (self._table.blocked_devices, self.policy.max_blocked_devices),
            "local_records": (self._table.records(local=True), MAX_RECORDS),
            "outside_records": (self._table.records(local=False), MAX_RECORDS),
        }

    def standing(self, now: float) -> list[ActiveSanction]:
        return [standing for _, each in self._table if (standing := each.standing(now))]

    def record_of(self, identity: HostIdentity) -> tuple[HostEvidence | None, Offender | None]:
        return self._cases.get(identity.key), self._table.get(identity.key)

    def _suspects(self, time: float, now: float, device: bytes) -> bool:
        """Whether it has weak evidence against it at a traffic time, or a sanction in force."""
        key = self._site.mac_of(device) or device
        case, offender = self._cases.get(key), self._table.get(key)
        if offender and offender.sanction and now < offender.ends:
            return True
        return case is not None and case.evidence_at(time) >= self.policy.alert_evidence

    def under_suspicion(self, batch: FeatureBatch, now: float) -> Mask:
        suspects = partial(self._suspects, float(batch.traffic_time[-1]), float(now))
        return batch.sources_where(suspects, among=batch.local)

    def under_sanction(self, batch: FeatureBatch) -> Mask:
        def sanctioned(host: bytes) -> bool:
            offender = self._table.get(self._site.mac_of(host) or host)
            return bool(offender and offender.sanction)

        return batch.sources_where(sanctioned)

    def respond(
        self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats
    ) -> tuple[list[SanctionEvent], list[Notice]]:
        """Adds each report's new `evidence` to its sender's case. `now` has a value a row."""
        flows, table = batch.flows, self._table
        rows = np.flatnonzero(evidence > 0)
        rows = rows[~self.exemptions.cover(batch.hosts[rows])]
        shook_hands = (flows.protocol == TCP) & (flows.handshake == 1)
        sources, times = (batch.hosts, batch.local), (batch.traffic_time, now)
        limits = verdicts.strength.clip(MIN_LIMIT_STRENGTH, MAX_LIMIT_STRENGTH)
        columns = *sources, evidence, limits, shook_hands, *times
        events: list[SanctionEvent] = []
        alerts: list[Notice] = []
        for row, host, local, amount, limit, handshake, time, moment in zip(
            rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
        ):
            mac = self._site.mac_of(host) if local else None
            key: RecordKey = mac or host
            if (offender := table.get(key)) and offender.due <= moment:
                events += self._expire(key, offender, moment)
                offender = table.get(key)
            current = offender.sanction.action if offender and offender.sanction else Action.ALLOW
            if current is Action.BLOCK:
                continue
            case = self._cases.add(key, local, amount, time)
            case.flows += 1
            case.handshakes += handshake
            if local and case.evidence >= self.policy.block_evidence:
                events += self._make_room_to_block(key)
            action = self.policy.earned(case.evidence, table.blocked_devices if local else None)
            suspicious = local and case.evidence >= self.policy.alert_evidence
            if action > current and not (offender or mac) and self._merge_if_many(host):
                continue
            if action > current:
                record = offender or Offender(local)
                repeats = record.blocks if action is Action.BLOCK else record.offences
                proven = local or case.handshakes >= HANDSHAKES_THAT_PROVE
                sanction = Sanction(
                    host=self._name(batch, row, mac),
                    action=action,
                    strength=1.0 if action is Action.BLOCK else limit,
                    at=float(batch.unix_time[row]),
                    seconds=self.policy.seconds(action, repeats, proven),
                    reason=describe_evidence(case, flows, row) + self._forgery(batch, row, mac),
                    mac=mac,
                    scope=self._scope(mac, record),
                )
                for each in table.to_evict(key, local):
                    self.evictions += 1
                    events += self._lift(each, "the table of sanctions is full")
                ends = moment + sanction.seconds
                lasting = proven or record.offences > 0
                table.put(key, replace(record, ends=ends, sanction=sanction, remembered=lasting))
                events.append(SanctionEvent("sanction", sanction))
            elif offender and offender.sanction:
                if limit >= offender.sanction.strength + MIN_TIGHTENING:
                    tighter = replace(offender.sanction, strength=limit)
                    table.put(key, replace(offender, sanction=tighter))
            elif suspicious and self._throttle.is_due(key, time):
                why = describe_evidence(case, flows, row, "suspicious") + self._forgery(
                    batch, row, mac
                )
                alerts.append(self._alert(batch, row, mac, why))
        return events, alerts

    def alert_on(self, batch: FeatureBatch, departed: Mask) -> list[Notice]:
        rows, alerts = np.flatnonzero(departed), []
        for row in rows[~self.exemptions.cover(batch.hosts[rows])] if len(rows) else ():
            host, time = batch.hosts[row].tobytes(), batch.traffic_time[row]
            mac = self._site.mac_of(host)
            if self._throttle.is_due(mac or host, time):
                alerts.append(self._alert(batch, row, mac, describe_departure(batch, row)))
        return alerts

    def tick(self, now: float) -> list[SanctionEvent]:
        self.allowlist.expire(now)
        due = self._table.due(now)
        return [event for key, offender in due for event in self._expire(key, offender, now)]

    def block(
        self, host: str, seconds: float, why: str, at: float, now: float
    ) -> list[SanctionEvent]:
        """`at` is the date, for the record. The cap on blocked devices binds only the model."""
        identity = identify(host, self._site)
        if exemption := self.exemptions.why(identity):
            raise InputError(f"{identity.host} is never blocked: {exemption}")
        if not 1 <= seconds <= MAX_MANUAL_BLOCK_SECONDS:
            raise InputError(
                f"a block lasts from 1 second to {MAX_MANUAL_BLOCK_SECONDS / 86_400:g} days"
            )
        if self._is_contested(identity.address):
            identity = replace(identity, mac=None)
        record = self._table.get(identity.key) or Offender(identity.local)
        scope = self._scope(identity.mac, record, identity.host)
        if is_mac(host):  # which means every host behind it
            scope = replace(scope, spared=())
        sanction = Sanction(
            identity.host, Action.BLOCK, 1.0, at, seconds, why, identity.mac, True, scope
        )
        blocked = replace(record, ends=now + seconds, sanction=sanction, remembered=True)
        self._table.put(identity.key, blocked)
        return [SanctionEvent("sanction", sanction)]

    def release(self, host: str) -> list[SanctionEvent]:
        """Lifts the sanction on an address or a MAC, and forgets the evidence and the offences."""
        identity = identify(host, self._site)
        names = (identity.mac,) if is_mac(host) else (identity.host, identity.mac or identity.host)
        keys = [
            key
            for key, each in self._table
            if each.sanction and (each.sanction.host in names or each.sanction.mac in names)
        ]
        if not keys:
            raise InputError(f"{host} is under no sanction")
        return [event for key in keys for event in self._lift(key, "released by the operator")]

    def clear(self, host: str) -> list[SanctionEvent]:
        """As `release`, for a host that may be under no sanction."""
        return self._lift(identify(host, self._site).key, "the operator says it is clean")

    def allow(self, allowance: Allowance, now: float) -> list[SanctionEvent]:
        self.allowlist.add(allowance, now)
        return self.reconsider()

    def reconsider(self) -> list[SanctionEvent]:
        """Call when the site has changed: a host may have become exempt, or changed its MAC."""
        site, events = self._site, []
        standing = [(key, each, each.sanction) for key, each in self._table if each.sanction]
        addresses = [key for key, *_ in standing if isinstance(key, bytes)]
        exempt = self.exemptions.cover(np.frombuffer(b"".join(addresses), ADDRESS))
        newly_exempt = set(compress(addresses, exempt))
        for key, offender, sanction in standing:
            if isinstance(key, str):
                present = follow_device(sanction, site, offender.ends - sanction.seconds)
                if why := self._why_exempt(present):
                    events += self._lift(key, why)
                elif present != sanction:
                    self._table.put(key, replace(offender, sanction=present))
            elif key in newly_exempt:
                events += self._lift(key, self.exemptions.why(identify(sanction.host, site)))
            elif (mac := offender.local and site.mac_of(key)) and self._may_move(key, mac):
                self._table.remove(key)
                self._cases.rename(key, mac)
                named = replace(sanction, mac=mac, scope=scope_on(mac, site, sanction.host))
                earlier = self._table.get(mac) or offender
                moved = replace(offender, offences=earlier.offences, blocks=earlier.blocks)
                self._table.put(mac, replace(moved, sanction=named))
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
            for key, each in self._table
        ]

    def load(self, saved: Iterable[SavedOffender], now: float) -> None:
        """Follow it with `reconsider`."""
        for each in saved:
            identity = None if is_mac(each.host) else identify(each.host, self._site)
            local = identity.local if identity else True
            lasting = local or each.offences > 0 or not self.policy.is_short(each.sanction)
            ends = now + each.seconds_left
            offender = Offender(local, each.offences, ends, each.sanction, lasting, each.blocks)
            self._table.put(identity.address if identity else each.host, offender)
            if each.sanction and not identity:
                # It may have claimed an exempt address while the agent was down.
                for binding in self._site.bindings.addresses_of(each.host).values():
                    binding.exempts_device = False

    def _is_contested(self, address: bytes) -> bool:
        """Whether two MACs claim it, so that a block of either might hit the wrong device."""
        binding = self._site.bindings.get(address)
        if binding is None or self._site.bindings.is_sanctioned(binding.mac):
            return False
        return binding.challenger is not None

    def _may_move(self, address: bytes, mac: str) -> bool:
        record = self._table.get(mac)
        return not (record and record.sanction) and not self._is_contested(address)

    def _name(self, batch: FeatureBatch, row: int, mac: str | None) -> str:
        if mac:
            return name_of_device(mac, self._site, batch.flows.src[row].tobytes())
        address = format_address(batch.hosts[row].tobytes())
        return address if batch.local[row] else identify(address, self._site).host

    def _alert(self, batch: FeatureBatch, row: int, mac: str | None, why: str) -> Notice:
        at = float(batch.unix_time[row])
        return Notice("alert", self._name(batch, row, mac), at, why, mac)

    def _forgery(self, batch: FeatureBatch, row: int, mac: str | None) -> str:
        source = batch.flows.src[row].tobytes()
        if mac is None or self._site.mac_of(source) == mac:
            return ""
        return f", sent from the address {format_address(source)}"

    def _scope(self, mac: str | None, record: Offender, named: str | None = None) -> Scope:
        """A sanction that replaces another still covers the MACs that the device took since."""
        later_macs = record.sanction.scope.later_macs if record.sanction else ()
        return replace(scope_on(mac, self._site, named), later_macs=later_macs)

    def _why_exempt(self, sanction: Sanction) -> str | None:
        """Only the operator's word or a member's key frees a device. It can announce the rest."""
        if why := self.exemptions.why_device(sanction.mac):
            return why
        identity = identify(sanction.host, self._site)
        if sanction.host in sanction.scope.addresses and self._site.is_configured(identity.address):
            return self.exemptions.why(identity)
        return None

    def _merge_if_many(self, address: bytes) -> bool:
        """Whether the address now counts with its shared MAC, whose share of sanctions is used up.

        So a device that poses as many hosts meets one rate limit for them all, and one block.
        """
        bindings = self._site.bindings
        if (binding := bindings.get(address)) is None or binding.separate:
            return False
        records = map(self._table.get, bindings.addresses_of(binding.mac))
        if sum(bool(each and each.sanction) for each in records) < MAX_SANCTIONS_PER_MAC:
            return False
        bindings.merge(address)
        self._cases.rename(address, binding.mac)
        if (record := self._table.get(binding.mac)) and (sanction := record.sanction):
            spared = tuple(a for a in sanction.scope.spared if a != format_address(address))
            narrower = replace(sanction, scope=replace(sanction.scope, spared=spared))
            self._table.put(binding.mac, replace(record, sanction=narrower))
        return True

    def _make_room_to_block(self, key: RecordKey) -> list[SanctionEvent]:
        """At the cap on blocks, one of a sender with over its share becomes a rate limit."""
        table = self._table
        if table.blocked_devices != self.policy.max_blocked_devices:
            return []
        yielding = table.block_to_yield(key)
        if not (yielding and (record := table.get(yielding)) and record.sanction):
            return []
        limit = replace(record.sanction, action=Action.RATE_LIMIT, strength=MAX_LIMIT_STRENGTH)
        table.put(yielding, replace(record, sanction=limit))
        return [SanctionEvent("sanction", limit)]

    def _lift(self, key: RecordKey, cause: str | None) -> list[SanctionEvent]:
        self._cases.close(key)
        offender = self._table.remove(key)
        lifted = offender and offender.sanction
        return [SanctionEvent("release", lifted, cause)] if lifted else []

    def _expire(self, key: RecordKey, offender: Offender, now: float) -> list[SanctionEvent]:
        served = Offender(
            offender.local,
            ends=offender.ends,
            offences=offender.offences + 1,
            blocks=offender.blocks + offender.is_blocked,
        )
        events = self._lift(key, "its time is up")  # the same evidence must not sanction twice
        if events and offender.remembered and now < offender.ends + OFFENCE_LIFETIME:
            self._table.put(key, served)
        return events
