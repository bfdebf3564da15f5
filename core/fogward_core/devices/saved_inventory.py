"""The inventory as plain values and arrays, for the state folder. Operators' names are apart."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from fogward_core.arrays import Tensors
from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.flows import MAX_TIME
from fogward_core.base.tensors import require_like
from fogward_core.base.validation import from_plain
from fogward_core.devices.device_names import MAX_DEVICE_NAME_LENGTH, device_text, key_of_text
from fogward_core.devices.device_record import Proof
from fogward_core.devices.inventory import MAX_DEVICES, Inventory
from fogward_core.devices.profiles import Profiles
from fogward_core.errors import InputError

_Date = Annotated[float, Meta(ge=0, le=MAX_TIME)]
_Name = Annotated[str, Meta(max_length=MAX_DEVICE_NAME_LENGTH)]


class SavedDevice(NamedTuple):
    """A DeviceRecord, with its key and address as text."""

    device: str
    address: str | None
    own_name: _Name | None
    former_names: tuple[_Name, ...]
    first_seen: _Date | None
    last_seen: _Date | None
    proof: Proof
    shares_mac: bool
    is_unannounced: bool
    joined: _Date | None


_AS_THEY_ARE = SavedDevice._fields[2:]


def saved_form(inventory: Inventory) -> tuple[list[SavedDevice], Tensors]:
    """The devices, and arrays with a row for each. Both are copies."""
    inventory.catch_up()
    records = list(inventory)
    devices = [
        SavedDevice(
            device_text(each.key),
            format_address(each.address) if each.address else None,
            *[getattr(each, name) for name in _AS_THEY_ARE],
        )
        for each in records
    ]
    arrays = inventory.traffic.save([each.row for each in records])
    return devices, arrays | {"watched": np.array([inventory.newcomers.watched])}


def load(inventory: Inventory, saved: Any, arrays: Tensors) -> None:
    """Fills an empty inventory from `saved_form`, or raises InputError and changes nothing."""
    try:
        devices = from_plain(saved, list[SavedDevice])
    except InputError as error:
        raise InputError(f"a device is damaged: {error}") from None
    keys = [key_of_text(each.device) for each in devices]
    addresses = [pack_address(each.address) if each.address else None for each in devices]
    if not len(keys) == len(set(keys)) <= MAX_DEVICES:
        raise InputError("a device is listed twice, or there are too many")
    require_like(arrays, inventory.traffic.save([0] * len(keys)) | {"watched": np.zeros(1)})
    rows = {}
    for place, (key, address, each) in enumerate(zip(keys, addresses, devices, strict=True)):
        if record := inventory.admit(key):
            rows[place], record.address = record.row, record.address or address
            for name in _AS_THEY_ARE:
                setattr(record, name, getattr(each, name))
    inventory.traffic.load(arrays, list(rows), list(rows.values()))
    inventory.newcomers.watched = float(arrays["watched"][0])


def adopt_profiles(inventory: Inventory, profiles: Profiles) -> None:
    """Lists each device that has a profile and no record, as after an upgrade. None is new."""
    for profile in profiles:
        inventory.newcomers.watched = max(inventory.newcomers.watched, profile.watched)
        key = inventory.key_of(profile.host)
        is_listed = key in inventory.records or profile.host in inventory.records
        if is_listed or not (record := inventory.admit(key)):
            continue
        record.is_unannounced, record.address = False, record.address or profile.address
        inventory.take_name(record, profile.names.host_name or "")
        if len(table := profiles.contacts.rows[list(profile.rows.values())]):
            record.see(float(table["first"].min()), float(table["last"].max()))
            record.proof = Proof.CONFIRMED if table["answered"].any() else Proof.NONE
            sums = [table[name].sum() for name in ("sent", "received", "calls")]
            inventory.traffic.totals[record.row] = sums
