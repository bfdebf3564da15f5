"""All that is kept about one device's lock and profile edits, and its form as plain JSON."""

import math
from dataclasses import dataclass, field
from typing import Any, get_args

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.macs import is_mac
from fogward_core.base.names import saved_name
from fogward_core.devices.hosts import RecordKey
from fogward_core.errors import InputError
from fogward_core.locks.coverage import checked, includes
from fogward_core.locks.lock import Lock, LockSource
from fogward_core.locks.permits import Permit
from fogward_core.locks.refusals import Refusal, RefusalLog

MAX_RECORDS = 2048


@dataclass(slots=True, eq=False)
class LockRecord:
    """One device's lock, with the operator's edits and the refusals, which outlast the lock."""

    lock: Lock | None = None
    added: list[Permit] = field(default_factory=list)
    removed: list[Permit] = field(default_factory=list)
    refusals: RefusalLog = field(default_factory=RefusalLog)
    was_unlocked: bool = False  # so that no lock is suggested again

    def edited(self, permits: tuple[Permit, ...] | list[Permit]) -> list[Permit]:
        """Some permits less the removals, with the additions in place of what they include."""
        gone = [*self.removed, *self.added]
        return [*(p for p in permits if not any(includes(each, p) for each in gone)), *self.added]


def saved_form(record: LockRecord) -> dict[str, Any]:
    lock = record.lock
    return {
        "added": list(map(_permit_form, record.added)),
        "removed": list(map(_permit_form, record.removed)),
        "was_unlocked": record.was_unlocked,
        "refusals": [[*e[:7], e.address and format_address(e.address)] for e in record.refusals],
        "lock": lock
        and {
            "at": lock.at,
            "source": lock.source,
            "forced": lock.forced,
            "permits": list(map(_permit_form, lock.frozen)),
            "passed": lock.passed,
            "refused": lock.refused,
            "addresses": {key: _answers_form(each) for key, each in lock.held.items()},
            "other_addresses": _answers_form(lock.others),
        },
    }


def read_records(saved: object) -> dict[RecordKey, LockRecord]:
    """Reads what `Locks.save` gave. Raises InputError."""
    if not isinstance(saved, list) or len(saved) > MAX_RECORDS:
        raise InputError("it is not a list of locks")
    records: dict[RecordKey, LockRecord] = {}
    try:
        for each in saved:
            device = each["device"]
            records[device if is_mac(device) else pack_address(device)] = _record(each)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"a lock is damaged: {error!r}") from None
    return records


def _record(saved: dict[str, Any]) -> LockRecord:
    """Reads what `saved_form` gave. Its lock is not yet configured."""
    added, removed = (list(map(_permit, saved[key])) for key in ("added", "removed"))
    refusals = RefusalLog(_refusal(*each) for each in saved["refusals"])
    lock = None if saved["lock"] is None else _lock(saved["lock"])
    return LockRecord(lock, added, removed, refusals, bool(saved["was_unlocked"]))


def _permit_form(permit: Permit) -> list[Any]:
    return [permit.destination, permit.protocol, permit.ports and [*permit.ports], permit.source]


def _answers_form(answers: dict[bytes, str]) -> dict[str, str]:
    return {format_address(address): name for address, name in answers.items()}


def _lock(saved: dict[str, Any]) -> Lock:
    if saved["source"] not in get_args(LockSource):
        raise ValueError("a lock has no such source")
    return Lock(
        _number(saved["at"]),
        saved["source"],
        bool(saved["forced"]),
        tuple(map(_permit, saved["permits"])),
        int(_number(saved["passed"])),
        int(_number(saved["refused"])),
        {key: _answers(each) for key, each in saved["addresses"].items()},
        _answers(saved["other_addresses"]),
    )


def _permit(saved: list[Any]) -> Permit:
    return checked(Permit(*saved))


def _answers(saved: dict[str, str]) -> dict[bytes, str]:
    return {pack_address(address): saved_name(name) for address, name in saved.items()}


def _refusal(destination: str, protocol: Any, port: Any, lookup: bool, *rest: Any) -> Refusal:
    times, first, last, address = rest
    if protocol not in (None, *range(256)) or not (port is None or port in range(65_536)):
        raise ValueError("a refusal has no such service")
    when = int(_number(times)), _number(first), _number(last)
    packed = pack_address(address) if address else None
    return Refusal(saved_name(destination), protocol, port, bool(lookup), *when, packed)


def _number(value: float) -> float:
    if not (math.isfinite(value) and 0 <= value < 2**63):
        raise ValueError("a number is out of range")
    return value
