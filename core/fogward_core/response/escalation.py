"""Turns a finding into the sanction that it earns, within the policy's caps."""

from dataclasses import replace
from typing import NamedTuple

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import TCP
from fogward_core.base.verdicts import Action
from fogward_core.behaviours.behaviour import Finding
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.devices.hosts import RecordKey
from fogward_core.devices.profile import Profile
from fogward_core.devices.site import Site
from fogward_core.response.brokers import with_brokers
from fogward_core.response.extent import calls_to_keep
from fogward_core.response.responder import Responder
from fogward_core.response.sanction_table import Offender
from fogward_core.response.sanctions import MAX_STOPS, Sanction, SanctionEvent
from fogward_core.response.scope import scope_on

HANDSHAKES_THAT_PROVE = 10  # completed, which show that an outside address is not forged
# A rate limit holds something back, and lets something through.
MIN_LIMIT_STRENGTH, MAX_LIMIT_STRENGTH = 0.5, 0.99
MAX_SANCTIONS_PER_MAC = 4  # of the hosts behind a shared MAC, each by its own address
MIN_TIGHTENING = 0.1  # the least that is worth a change of the firewall


class Suspect(NamedTuple):
    """The sender of one report, at that moment."""

    key: RecordKey
    name: str  # under which it is shown
    mac: str | None
    local: bool
    profile: Profile | None
    at: float  # Unix seconds
    now: float  # monotonic seconds


class Escalation:
    """Imposes sanctions, and writes them into the responder's table.

    A device's first block stops only what it was found to do, or else all but its usual calls. If
    it then goes on by other means, it is blocked whole. It keeps the site's broker unless it
    attacks that. An outside host has no calls to keep.
    """

    def __init__(self, responder: Responder, site: Site) -> None:
        self._responder = responder
        self._table = responder.table
        self._site = site

    def impose(
        self, suspect: Suspect, finding: Finding, recent: RecentFlows, limit: float | None = None
    ) -> list[SanctionEvent]:
        """Blocks the host, or with `limit` rate-limits it at that strength."""
        table, policy, key = self._table, self._responder.policy, suspect.key
        offender = table.get(key)
        if not offender and isinstance(key, bytes) and self._merge_if_many(key):
            return []
        record, offending = offender or Offender(suspect.local), finding.flows or recent
        current, events = record.sanction, []
        if current and current.by_operator:  # which only calls to a broker get past
            barred = tuple(dict.fromkeys([*current.barred, *offending.calls()]))
            keeps = tuple(each for each in current.keeps if each not in barred)
            table.put(key, replace(record, sanction=replace(current, keeps=keeps, barred=barred)))
            return []
        is_first = current is None or (current.action is Action.RATE_LIMIT and not current.stops)
        stops = finding.stops if suspect.local and len(finding.stops) <= MAX_STOPS else ()
        is_whole = limit is None and not (is_first and stops)
        if is_whole and suspect.local and not record.is_blocked:
            events = self._make_room_to_block(key)
            if table.blocked_devices >= policy.max_blocked_devices:
                limit, is_whole = MAX_LIMIT_STRENGTH, False
                stops = tuple(dict.fromkeys([*(current.stops if current else ()), *stops]))[
                    :MAX_STOPS
                ]
                if current and (current.action, current.stops) == (Action.RATE_LIMIT, stops):
                    return events
        action, stops = (
            Action.BLOCK if limit is None else Action.RATE_LIMIT,
            () if is_whole else stops,
        )
        keeps = current.keeps if current and limit else ()
        if suspect.profile and is_first:
            keeps = calls_to_keep(suspect.profile, recent, offending, () if limit else stops)
        handshakes = (offending.answered & (offending.protocol == TCP)).sum()
        proven = suspect.local or bool(handshakes >= HANDSHAKES_THAT_PROVE)
        repeats = record.blocks if action is Action.BLOCK else record.offences
        sanction = Sanction(
            host=suspect.name,
            action=action,
            strength=limit or 1.0,
            at=suspect.at,
            seconds=policy.seconds(action, repeats, proven),
            reason=finding.reason,
            mac=suspect.mac,
            scope=scope_on(suspect.mac, self._site, replaces=current),
            kind=finding.kind,
            peers=finding.peers,
            stops=stops,
            keeps=keeps,
        )
        if suspect.local:
            sanction = with_brokers(sanction, current, suspect.profile, self._site, finding.flows)
        events += self._responder.make_room(key, suspect.local)
        ends, lasting = suspect.now + sanction.seconds, proven or record.offences > 0
        table.put(key, replace(record, ends=ends, sanction=sanction, remembered=lasting))
        return [*events, SanctionEvent("sanction", sanction)]

    def tighten(self, key: RecordKey, offender: Offender, limit: float) -> None:
        """Follows a stronger verdict with a rate limit that is in force."""
        if offender.sanction and limit >= offender.sanction.strength + MIN_TIGHTENING:
            tighter = replace(offender.sanction, strength=limit)
            self._table.put(key, replace(offender, sanction=tighter))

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
        self._responder.rename(address, binding.mac)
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
