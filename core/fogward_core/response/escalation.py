"""Turns the evidence against a host into an alert, then a rate limit, then a block."""

from dataclasses import replace
from functools import partial

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.addresses import format_address
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import TCP
from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.behaviours.reasons import describe_departure, describe_evidence
from fogward_core.devices.hosts import RecordKey, identify, name_of_device, sender_of
from fogward_core.devices.site import Site
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.response.responder import Responder
from fogward_core.response.sanction_table import Offender
from fogward_core.response.sanctions import Sanction, SanctionEvent
from fogward_core.response.scope import scope_on

HANDSHAKES_THAT_PROVE = 10  # completed, which show that an outside address is not forged
# A rate limit holds something back, and lets something through.
MIN_LIMIT_STRENGTH, MAX_LIMIT_STRENGTH = 0.5, 0.99
MAX_SANCTIONS_PER_MAC = 4  # of the hosts behind a shared MAC, each by its own address
MIN_TIGHTENING = 0.1  # the least that is worth a change of the firewall
MIN_ALERT_INTERVAL = 86_400.0


class Escalation:
    """Adds up evidence, and imposes the sanctions that the policy says it has earned.

    It writes them into the responder's table. `now` is monotonic seconds.
    """

    def __init__(self, responder: Responder, site: Site) -> None:
        self._responder = responder
        self._table, self._cases = responder.table, responder.cases
        self._site = site
        self._throttle = AlertThrottle(site)

    def respond(
        self, batch: FeatureBatch, verdicts: Verdicts, evidence: Floats, now: Floats
    ) -> tuple[list[SanctionEvent], list[Notice]]:
        """Adds each report's new `evidence` to its sender's. `now` has a value for each row."""
        flows, table, policy = batch.flows, self._table, self._responder.policy
        rows = np.flatnonzero(evidence > 0)
        rows = rows[~self._responder.exemptions.cover(batch.hosts[rows])]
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
                events += self._responder.expire(key, offender, moment)
                offender = table.get(key)
            current = offender.sanction.action if offender and offender.sanction else Action.ALLOW
            if current is Action.BLOCK:
                continue
            case = self._cases.add(key, local, amount, time)
            case.flows += 1
            case.handshakes += handshake
            if local and case.evidence >= policy.block_evidence:
                events += self._make_room_to_block(key)
            action = policy.earned(case.evidence, table.blocked_devices if local else None)
            suspicious = local and case.evidence >= policy.alert_evidence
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
                    seconds=policy.seconds(action, repeats, proven),
                    reason=describe_evidence(case, flows, row)
                    + self._forged_source_suffix(batch, row, mac),
                    mac=mac,
                    scope=scope_on(mac, self._site, replaces=record.sanction),
                )
                events += self._responder.make_room(key, local)
                ends = moment + sanction.seconds
                lasting = proven or record.offences > 0
                table.put(key, replace(record, ends=ends, sanction=sanction, remembered=lasting))
                events.append(SanctionEvent("sanction", sanction))
            elif offender and offender.sanction:
                if limit >= offender.sanction.strength + MIN_TIGHTENING:
                    tighter = replace(offender.sanction, strength=limit)
                    table.put(key, replace(offender, sanction=tighter))
            elif suspicious and self._throttle.is_due(key, time):
                why = describe_evidence(case, flows, row, "suspicious")
                alerts.append(
                    self._alert(batch, row, mac, why + self._forged_source_suffix(batch, row, mac))
                )
        return events, alerts

    def alert_on(self, batch: FeatureBatch, departed: Mask) -> list[Notice]:
        """Alerts about the devices whose flows have `departed` from their habit."""
        rows, alerts = np.flatnonzero(departed), []
        for row in rows[~self._responder.exemptions.cover(batch.hosts[rows])] if len(rows) else ():
            host, time = batch.hosts[row].tobytes(), batch.traffic_time[row]
            mac = self._site.mac_of(host)
            if self._throttle.is_due(mac or host, time):
                alerts.append(self._alert(batch, row, mac, describe_departure(batch, row)))
        return alerts

    def under_suspicion(self, batch: FeatureBatch, now: float) -> Mask:
        suspects = partial(self._suspects, float(batch.traffic_time[-1]), float(now))
        return batch.sources_where(suspects, among=batch.local)

    def under_sanction(self, batch: FeatureBatch) -> Mask:
        def sanctioned(host: bytes) -> bool:
            offender = self._table.get(self._site.mac_of(host) or host)
            return bool(offender and offender.sanction)

        return batch.sources_where(sanctioned)

    def _suspects(self, time: float, now: float, device: bytes) -> bool:
        """Whether it has weak evidence against it at a traffic time, or a sanction in force."""
        key = self._site.mac_of(device) or device
        case, offender = self._cases.get(key), self._table.get(key)
        if offender and offender.sanction and now < offender.ends:
            return True
        return case is not None and case.evidence_at(time) >= self._responder.policy.alert_evidence

    def _name(self, batch: FeatureBatch, row: int, mac: str | None) -> str:
        if mac:
            return name_of_device(mac, self._site, batch.flows.src[row].tobytes())
        address = format_address(batch.hosts[row].tobytes())
        return address if batch.local[row] else identify(address, self._site).host

    def _alert(self, batch: FeatureBatch, row: int, mac: str | None, why: str) -> Notice:
        at = float(batch.unix_time[row])
        return Notice("alert", self._name(batch, row, mac), at, why, mac)

    def _forged_source_suffix(self, batch: FeatureBatch, row: int, mac: str | None) -> str:
        """The words that a reason gains if the device sent from an address that is not its own."""
        source = batch.flows.src[row].tobytes()
        if mac is None or self._site.mac_of(source) == mac:
            return ""
        return f", sent from the address {format_address(source)}"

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
        """At the cap on blocks, turns a block of a sender with over its share into a rate limit."""
        table = self._table
        if table.blocked_devices != self._responder.policy.max_blocked_devices:
            return []
        yielding = table.block_to_yield(key)
        if not (yielding and (record := table.get(yielding)) and record.sanction):
            return []
        limit = replace(record.sanction, action=Action.RATE_LIMIT, strength=MAX_LIMIT_STRENGTH)
        table.put(yielding, replace(record, sanction=limit))
        return [SanctionEvent("sanction", limit)]


class AlertThrottle:
    """Keeps a device that goes on looking odd from raising the same alert all day."""

    def __init__(self, site: Site) -> None:
        self._sender_of = partial(sender_of, site=site)
        self._at: dict[RecordKey, float] = {}

    def is_due(self, device: RecordKey, time: float) -> bool:
        """Whether the device may raise an alert now. If so, the alert counts as raised."""
        if device in self._at and time < self._at[device] + MIN_ALERT_INTERVAL:
            return False
        self._at.pop(device, None)
        self._at[device] = time
        if len(self._at) > LOCAL_SLOTS:
            for each in entries_to_evict([*reversed(self._at)], self._sender_of, LOCAL_SLOTS // 4):
                del self._at[each]
        return True
