"""Converts offenders, allowances and exceptions to rows and back. `clock` is state.db's time."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from fogward_core.base.addresses import pack_address, parse_network, spell_mac_or_network
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import is_mac
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.devices.allowlist import Allowance
from fogward_core.response.expectations import Expectation
from fogward_core.response.sanctions import Sanction, SavedOffender, Scope

Row = tuple[Any, ...]

OFFENDER_COLUMNS = 16
_FORMAT_1_COLUMNS, _FORMAT_2_COLUMNS = 10, 12
_FORMAT_1_REASONS = r"[\d,]+ hostile flows in \d|a hostile flow of [\d,]+ packets to "


def offender_row(offender: SavedOffender, clock: float) -> Row:
    ends = round(clock + offender.seconds_left, 2)
    record = offender.host, offender.offences, offender.blocks, ends
    if not (given := offender.sanction):
        return _padded(record)
    action = given.action.name.lower()
    terms = action, given.strength, given.at, given.seconds, given.reason, given.host
    scope = asdict(given.scope) | ({"barred": given.barred} if given.barred else {})
    added = int(given.by_operator), json.dumps(scope), given.kind and given.kind.value
    return *record, *terms, *added, *map(json.dumps, (given.peers, given.stops, given.keeps))


def offender_from(row: Row, clock: float) -> SavedOffender:
    host, offences, blocks, ends, action, strength, at, seconds, reason, address, *added = row
    mac = host if is_mac(host) else None
    if not mac:
        pack_address(host)
    sanction = None
    if action is not None:
        numbers = float(strength), float(at), float(seconds)
        if not is_mac(address):
            parse_network(address)
        by_operator, scope, kind, peers, stops, keeps = added
        scope = dict(json.loads(scope))
        barred = _matches_from(scope.pop("barred", ()))
        terms = Action[str(action).upper()], *numbers, str(reason)
        sanction = Sanction(
            *(address, *terms, mac, bool(by_operator), _scope_from(scope)),
            kind=None if kind is None else Kind(kind),
            peers=tuple(map(str, json.loads(peers))),
            stops=_matches_from(json.loads(stops)),
            keeps=_matches_from(json.loads(keeps)),
            barred=barred,
        )
    # Never longer than it was given for, whatever a damaged clock says.
    left = min(ends - clock, sanction.seconds) if sanction else ends - clock
    return SavedOffender(host, int(offences), left, sanction, int(blocks))


def upgraded_offender(row: Row) -> Row:
    """Returns a row of any format in the present one."""
    host, *_, action, _, _, _, reason, address = row[:_FORMAT_1_COLUMNS]
    if action is None:
        return _padded(row)
    if len(row) == _FORMAT_1_COLUMNS:  # which did not say who gave a block; its reason shows that
        by_model = re.match(_FORMAT_1_REASONS, reason)
        scope = Scope(addresses=(address,) if is_mac(host) else ())
        row = *row, int(action == "block" and not by_model), json.dumps(asdict(scope))
    return (*row, None, "[]", "[]", "[]") if len(row) == _FORMAT_2_COLUMNS else row


def _padded(row: Row) -> Row:
    return *row, *[None] * (OFFENDER_COLUMNS - len(row))


def _matches_from(listed: Iterable[Any]) -> tuple[TrafficMatch, ...]:
    matches = tuple(TrafficMatch(*each) for each in listed)
    for each in matches:
        each.check()
    return matches


def _scope_from(fields: dict[str, Any]) -> Scope:
    scope = Scope(**{name: tuple(values) for name, values in fields.items()})
    for address in scope.addresses:
        pack_address(address)
    for network in scope.spared:
        parse_network(network)
    if not all(map(is_mac, scope.later_macs)):
        raise ValueError("a sanction names a MAC that is none")
    return scope


def allowance_row(allowance: Allowance, clock: float) -> Row:
    return allowance.network, _ends(allowance.seconds_left, clock), allowance.note


def allowance_from(row: Row, clock: float) -> Allowance:
    network, ends, note = row
    return Allowance(spell_mac_or_network(network), _left(ends, clock), str(note))


def expectation_row(given: Expectation, clock: float) -> Row:
    return given.device, given.kind.value, given.destination or "", _ends(given.seconds_left, clock)


def expectation_from(row: Row, clock: float) -> Expectation:
    device, kind, destination, ends = row
    if not is_mac(device):
        parse_network(device)
    return Expectation(device, Kind(kind), str(destination) or None, _left(ends, clock))


def _ends(seconds_left: float | None, clock: float) -> float | None:
    return None if seconds_left is None else round(clock + seconds_left, 2)


def _left(ends: float | None, clock: float) -> float | None:
    return None if ends is None else ends - clock
