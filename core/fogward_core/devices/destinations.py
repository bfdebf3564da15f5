"""Devices' destinations as they stand now, with the flows of the unfinished period."""

from typing import Literal

import numpy as np

from fogward_core.base.flows import TCP, UDP
from fogward_core.base.hashing import split_service_key
from fogward_core.devices.contacts import (
    Contact,
    ContactTable,
    Destination,
    are_in_profile,
    are_lasting,
)
from fogward_core.devices.profile import Profile

Ports = tuple[int, ...]
Standing = Literal["usual", "new", "accused", "expected"]


class UsualDestinations:
    """The destinations in each profile. It looks at the table once, for any number of profiles."""

    def __init__(self, table: ContactTable) -> None:
        rows, amounts = table.rows[: len(table.destinations)], table.amounts_now()
        is_usual = are_in_profile(rows) & ((amounts["answered"] > 0) | are_lasting(rows))
        use = rows["periods"] + amounts["calls"] / (amounts["calls"] + 1)
        self._use: list[float] = np.where(is_usual, use, -1).tolist()
        self._use += [-1.0] * table.room  # for contacts that begin while a long list is made

    def of(self, profile: Profile) -> dict[Destination, Ports]:
        """Each destination with its TCP and UDP ports, the most used first."""
        use, rows = self._use, profile.rows
        found: dict[Destination, Ports] = {}
        for key in sorted(rows, key=lambda key: use[rows[key]], reverse=True):
            if use[rows[key]] < 0:
                break
            ports, (protocol, port) = found.get(key[0], ()), split_service_key(key[1])
            is_further = protocol in (TCP, UDP) and port not in ports
            found[key[0]] = (*ports, port) if is_further else ports
        return found

    def count(self, profile: Profile) -> int:
        use = self._use
        return len({key[0] for key, row in profile.rows.items() if use[row] >= 0})


def contacts_now(profile: Profile) -> list[Contact]:
    """All its contacts, in its profile or not, the most used first."""
    found = profile.contacts_with(profile.table.amounts_now())
    return sorted(found, key=lambda each: (-each.periods, -each.calls))


def standing_of(contact: Contact) -> Standing:
    if contact.expected:
        return "expected"
    return "accused" if contact.accused else "new" if contact.new else "usual"
