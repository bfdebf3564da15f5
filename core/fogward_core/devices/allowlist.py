"""Networks and devices that the operator has exempted, for good or for a while."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import filterfalse

from fogward_core.base.addresses import Networks, spell_mac_or_network
from fogward_core.base.macs import is_mac
from fogward_core.errors import InputError

MAX_ALLOWED = 1000


@dataclass(frozen=True, slots=True)
class Allowance:
    """One entry of the allowlist."""

    network: str  # or a device's MAC
    seconds_left: float | None  # None: for good
    note: str


class Allowlist:
    """The networks and MACs that the operator has exempted. `now` is monotonic seconds."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[float, str]] = {}
        self.networks = Networks(())
        self.macs: frozenset[str] = frozenset()
        self.revision = 0  # rises with every change

    @property
    def ends_and_notes(self) -> Mapping[str, tuple[float, str]]:
        return self._entries

    def add(self, allowance: Allowance, now: float) -> None:
        network = spell_mac_or_network(allowance.network)
        if network not in self._entries and len(self._entries) >= MAX_ALLOWED:
            raise InputError(f"the allowlist holds {MAX_ALLOWED:,} entries at most")
        ends = math.inf if allowance.seconds_left is None else now + allowance.seconds_left
        self._entries[network] = ends, allowance.note
        self._changed()

    def remove(self, network: str) -> None:
        if not self._entries.pop(spell_mac_or_network(network), None):
            raise InputError(f"{network} is not on the allowlist")
        self._changed()

    def expire(self, now: float) -> None:
        for network in [network for network, (ends, _) in self._entries.items() if ends <= now]:
            self.remove(network)

    def entries(self, now: float) -> list[Allowance]:
        return [
            Allowance(network, None if ends == math.inf else ends - now, note)
            for network, (ends, note) in self._entries.items()
        ]

    def _changed(self) -> None:
        self.networks = Networks(filterfalse(is_mac, self._entries))
        self.macs = frozenset(filter(is_mac, self._entries))
        self.revision += 1
