"""What a lock has refused, or what one would have."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fogward_core.base.addresses import format_address
from fogward_core.locks.permits import Permit

WEEK = 7 * 86_400.0
MAX_REFUSALS = {False: 64, True: 32}  # of one device: services, and names that it only looked up


class Refusal(NamedTuple):
    """Connections to one service of one destination, or look-ups of one name, outside a profile."""

    destination: str  # a whole name where one is known, a local device's MAC, or an address
    protocol: int | None
    port: int | None
    lookup: bool
    times: int
    first_seen: float  # Unix seconds
    last_seen: float
    address: bytes | None = None  # the latest that was called
    accused: bool = False  # the destination is under a finding of another kind

    @property
    def permit(self) -> Permit:
        """The narrowest that would allow it."""
        ports = None if self.port is None else (self.port, self.port)
        return Permit(self.destination, self.protocol, ports, "operator")

    @property
    def peers(self) -> tuple[str, ...]:
        addresses = [format_address(self.address)] if self.address else []
        return tuple(dict.fromkeys([*addresses, self.destination]))


class RefusalLog:
    """One device's refusals of the last week. When it is full, the longest silent make room."""

    def __init__(self, refusals: Iterable[Refusal] = ()) -> None:
        self._tables: dict[bool, dict[tuple[object, ...], Refusal]] = {False: {}, True: {}}
        for each in refusals:
            self.add(each)

    def __iter__(self) -> Iterator[Refusal]:
        return (each for table in self._tables.values() for each in table.values())

    def add(self, refusal: Refusal) -> Refusal:
        """Returns its entry, with the earlier ones added in."""
        table, key = self._tables[refusal.lookup], refusal[:3]
        if (known := table.pop(key, None)) and known.last_seen > refusal.last_seen - WEEK:
            first, times = min(known.first_seen, refusal.first_seen), known.times + refusal.times
            refusal = refusal._replace(times=times, first_seen=first)
        table[key] = refusal
        if len(table) > MAX_REFUSALS[refusal.lookup]:
            del table[next(iter(table))]
        return refusal

    def recent(self, at: float) -> list[Refusal]:
        """The newest first. A look-up that led to a refused call is shown as that call."""
        calls = [each for each in self._tables[False].values() if each.last_seen > at - WEEK]
        called = {each.destination for each in calls}
        lookups = (each for each in self._tables[True].values() if each.last_seen > at - WEEK)
        found = [*calls, *(each for each in lookups if each.destination not in called)]
        return sorted(found, key=lambda each: -each.last_seen)
