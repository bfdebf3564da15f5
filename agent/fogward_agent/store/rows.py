"""Offenders and allowances as rows of a database, and back. `clock` is that database's time."""

from typing import Any

from fogward_core.addresses import pack_address, parse_network
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.macs import is_mac
from fogward_core.response.sanctions import Sanction, SavedOffender
from fogward_core.verdicts import Action

Row = tuple[Any, ...]


def offender_row(offender: SavedOffender, clock: float) -> Row:
    ends = round(clock + offender.seconds_left, 2)
    record = offender.host, offender.offences, offender.blocks, ends
    if not (given := offender.sanction):
        return *record, None, None, None, None, None, None
    action = given.action.name.lower()
    return *record, action, given.strength, given.at, given.seconds, given.reason, given.host


def offender_from(row: Row, clock: float) -> SavedOffender:
    host, offences, blocks, ends, action, strength, at, seconds, reason, address = row
    mac = host if is_mac(host) else None
    if not mac:
        pack_address(host)
    sanction = None
    if action is not None:
        numbers = float(strength), float(at), float(seconds)
        if not is_mac(address):
            parse_network(address)
        sanction = Sanction(address, Action[str(action).upper()], *numbers, str(reason), mac)
    # Never longer than it was given for, whatever a damaged clock says.
    left = min(ends - clock, sanction.seconds) if sanction else ends - clock
    return SavedOffender(host, int(offences), left, sanction, int(blocks))


def allowance_row(allowance: Allowance, clock: float) -> Row:
    left = allowance.seconds_left
    return allowance.network, None if left is None else round(clock + left, 2), allowance.note


def allowance_from(row: Row, clock: float) -> Allowance:
    network, ends, note = row
    return Allowance(str(parse_network(network)), None if ends is None else ends - clock, str(note))
