"""Profiles as plain JSON, for the state folder."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.hashing import service_key
from fogward_core.base.macs import device_key, is_mac, mac_in
from fogward_core.base.names import saved_name
from fogward_core.devices.contacts import Contact, ContactTable
from fogward_core.devices.profile import Profile
from fogward_core.errors import InputError

MAX_SAVED_ADDRESSES = 8  # of a domain, so that a call after a restart still has its name

_MAX_NUMBER = 1e24  # beyond any sum of counters, and within a feature's range
_NUMBERS = Contact._fields[Contact._fields.index("local") :]


def saved_form(profile: Profile, amounts: dict[str, Floats]) -> dict[str, Any]:
    """Stray attempts are left out. `amounts` are the table's, with the unfinished period."""
    kept = [each for each in profile.contacts_with(amounts) if each.is_use]
    domains = sorted({each.destination for each in kept if isinstance(each.destination, str)})
    return {
        "device": mac_in(profile.host) or format_address(profile.host),
        "address": format_address(profile.address),
        "name": profile.names.host_name,
        "watched": round(profile.watched),
        "grew": round(profile.grew),
        "inherited": profile.inherited,
        "settled": profile.settled,
        "domains": {
            name: list(map(format_address, profile.addresses_of(name)[:MAX_SAVED_ADDRESSES]))
            for name in domains
        },
        "names": {
            name: list(map(format_address, profile.names.answer_to(name)))
            for name in profile.names.answers
            if name.endswith(tuple(domains))
        },
        "contacts": [
            [
                *(each.name if each.is_named else None, each.protocol, each.port),
                format_address(each.address),
                *(round(getattr(each, name), 2) for name in _NUMBERS),
            ]
            for each in kept
        ],
    }


def profiles_from(saved: object, table: ContactTable) -> list[Profile]:
    """Reads what `saved_form` gave, into an empty table."""
    if not isinstance(saved, list | Iterator):
        raise InputError("it is not a list of profiles")
    try:
        profiles = [_profile(each, table) for each in saved]
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"a profile is damaged: {error!r}") from None
    if len({each.host for each in profiles}) < len(profiles):
        raise InputError("a device has two profiles")
    return profiles


def _profile(saved: dict[str, Any], table: ContactTable) -> Profile:
    device = saved["device"]
    host = device_key(device) if is_mac(device) else pack_address(device)
    profile = Profile(host, pack_address(saved["address"]), table)
    profile.watched = profile.resumed = _number(saved["watched"])
    profile.grew = _number(saved["grew"])
    profile.inherited, profile.settled = bool(saved["inherited"]), bool(saved["settled"])
    profile.names.host_name = None if saved["name"] is None else saved_name(saved["name"])
    for name, addresses in saved["domains"].items():
        profile.names.domains |= dict.fromkeys(map(pack_address, addresses), saved_name(name))
    for name, addresses in saved.get("names", {}).items():
        profile.names.add_answer(saved_name(name), b"".join(map(pack_address, addresses)))
    for name, protocol, port, address, *numbers in saved["contacts"]:
        if protocol not in range(256) or port not in range(65_536) or not table.room:
            raise ValueError("a contact has no such service, or is one too many")
        packed = pack_address(address)
        destination = saved_name(name) if name else packed
        key = destination, service_key(protocol, port)
        if key in profile.rows or len(numbers) != len(_NUMBERS):
            raise ValueError("a contact is listed twice, or is not whole")
        values: list[Any] = list(map(_number, numbers))
        row = table.add(Contact(destination, protocol, port, packed, bool(name), *values))
        table.rows["periods"][row] = max(table.rows["periods"][row], 1)
        profile.rows[key] = row
    table.refresh(np.fromiter(profile.rows.values(), np.int64))
    return profile


def _number(value: float) -> float:
    if not abs(value) <= _MAX_NUMBER:
        raise ValueError("a number is out of range")
    return value
