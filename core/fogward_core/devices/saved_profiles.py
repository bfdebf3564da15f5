"""Profiles as plain JSON, for the state folder."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.hashing import service_key
from fogward_core.base.macs import device_key, is_mac, mac_in
from fogward_core.base.names import saved_name
from fogward_core.devices.contacts import Contact, ContactTable, are_used
from fogward_core.devices.profile import Profile
from fogward_core.errors import InputError

MAX_SAVED_ADDRESSES = 8  # of a domain, so that a call after a restart still has its name

_MAX_NUMBER = 1e24  # beyond any sum of counters, and within a feature's range
_PROFILES_AT_ONCE = 32
_NUMBERS = Contact._fields[Contact._fields.index("local") :]
_spell = lru_cache(64)(format_address)  # a contact, its domain and its name have the same address


def saved_forms(profiles: Iterable[Profile], table: ContactTable) -> Iterator[dict[str, Any]]:
    """Each profile, with the unfinished period. Stray attempts are left out."""
    amounts, waiting = table.amounts_now(), iter(profiles)
    while some := list(islice(waiting, _PROFILES_AT_ONCE)):
        rows = np.array([row for each in some for row in each.rows.values()], np.int64)
        contacts = table.rows.take(rows)
        for name, column in amounts.items():
            contacts[name] = column[rows]
        is_used = are_used(contacts).tolist()
        numbers = [contacts[name] for name in _NUMBERS]
        numbers = [(each * 1).round(2) for each in numbers]  # which makes a flag 0 or 1
        columns = [contacts["protocol"], contacts["port"], contacts["address"], *numbers]
        found = zip(is_used, *(each.tolist() for each in columns), strict=True)
        for profile in some:
            own = zip(profile.rows, islice(found, len(profile.rows)), strict=True)
            kept = [
                [to if isinstance(to, str) else None, protocol, port, _spell(at), *rest]
                for (to, _), (used, protocol, port, at, *rest) in own
                if used
            ]
            yield _saved_form(profile, kept)


def _saved_form(profile: Profile, contacts: list[list[Any]]) -> dict[str, Any]:
    domains = tuple(sorted({each[0] for each in contacts} - {None}))
    return {
        "device": mac_in(profile.host) or format_address(profile.host),
        "address": format_address(profile.address),
        "name": profile.names.host_name,
        "watched": round(profile.watched),
        "grew": round(profile.grew),
        "inherited": profile.inherited,
        "settled": profile.settled,
        "domains": {
            name: list(map(_spell, profile.addresses_of(name)[:MAX_SAVED_ADDRESSES]))
            for name in domains
        },
        "names": {
            name: list(map(_spell, profile.names.answer_to(name)))
            for name in profile.names.answers
            if name.endswith(domains)
        },
        "contacts": contacts,
    }


def profiles_from(saved: object, table: ContactTable) -> list[Profile]:
    """Reads what `saved_forms` gave, into an empty table."""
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
