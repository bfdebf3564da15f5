"""Converts offenders and allowances to rows and back. `clock` is the database's time."""

import json
import re
from dataclasses import asdict
from typing import Any

from fogward_core.base.addresses import pack_address, parse_network
from fogward_core.base.macs import is_mac
from fogward_core.base.verdicts import Action
from fogward_core.devices.allowlist import Allowance
from fogward_core.response.sanctions import Sanction, SavedOffender, Scope

Row = tuple[Any, ...]


def offender_row(offender: SavedOffender, clock: float) -> Row:
    ends = round(clock + offender.seconds_left, 2)
    record = offender.host, offender.offences, offender.blocks, ends
    if not (given := offender.sanction):
        return *record, *[None] * 8
    action = given.action.name.lower()
    terms = action, given.strength, given.at, given.seconds, given.reason, given.host
    return *record, *terms, int(given.by_operator), json.dumps(asdict(given.scope))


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
        by_operator, scope = added
        terms = Action[str(action).upper()], *numbers, str(reason)
        sanction = Sanction(address, *terms, mac, bool(by_operator), _scope_from(scope))
    # Never longer than it was given for, whatever a damaged clock says.
    left = min(ends - clock, sanction.seconds) if sanction else ends - clock
    return SavedOffender(host, int(offences), left, sanction, int(blocks))


def offender_of_format_1(row: Row) -> Row:
    """Upgrades a row of format 1, which did not say who gave a block. Its reason shows that."""
    host, *_, action, _, _, _, reason, address = row
    if action is None:
        return *row, None, None
    by_model = re.match(r"[\d,]+ hostile flows in \d|a hostile flow of [\d,]+ packets to ", reason)
    scope = Scope(addresses=(address,) if is_mac(host) else ())
    return *row, int(action == "block" and not by_model), json.dumps(asdict(scope))


def _scope_from(text: str) -> Scope:
    scope = Scope(**{name: tuple(values) for name, values in json.loads(text).items()})
    for address in scope.addresses:
        pack_address(address)
    for network in scope.spared:
        parse_network(network)
    if not all(map(is_mac, scope.later_macs)):
        raise ValueError("a sanction names a MAC that is none")
    return scope


def allowance_row(allowance: Allowance, clock: float) -> Row:
    left = allowance.seconds_left
    return allowance.network, None if left is None else round(clock + left, 2), allowance.note


def allowance_from(row: Row, clock: float) -> Allowance:
    network, ends, note = row
    return Allowance(str(parse_network(network)), None if ends is None else ends - clock, str(note))
