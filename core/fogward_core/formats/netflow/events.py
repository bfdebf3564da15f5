"""What firewalls and NATs say has happened to a connection: Cisco's NSEL, and RFC 8158."""

from typing import NamedTuple, Self

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Mask, distinct, isin_sorted
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS
from fogward_core.formats.netflow.table import FieldTable

_CREATED, _DELETED, _DENIED, _UPDATED = 1, 2, 3, 5
_NOT_A_SYN = 1004  # why an ASA denies a late packet of a connection that it has forgotten

# The firewall's event for each of a NAT's. Its others are about pools, quotas and bindings.
_OF_NAT = np.zeros(256, np.uint8)
_OF_NAT[[1, 4, 6]], _OF_NAT[[2, 5, 7]] = _CREATED, _DELETED


class Events(NamedTuple):
    """The rows of each kind of event."""

    created: Mask
    updated: Mask
    deleted: Mask
    denied: Mask  # an attempt that the firewall did not let through

    @classmethod
    def of(cls, table: FieldTable) -> Self | None:
        """None if no template has events."""
        if "firewall_event" not in table and "nat_event" not in table:
            return None
        event = table["firewall_event"]
        event = np.where(event > 0, event, _OF_NAT.take(table["nat_event"]))
        denied = (event == _DENIED) & (table["asa_event"] != _NOT_A_SYN)
        return cls(event == _CREATED, event == _UPDATED, event == _DELETED, denied)


class CountingFirewalls:
    """The exporters whose events have counted packets, and so will tell how a connection went."""

    def __init__(self) -> None:
        self._known = FIFOCache[int, None](MAX_EXPORTERS)

    def add(self, exporters: Array) -> None:
        self._known.update(dict.fromkeys(distinct(exporters).tolist()))

    def has(self, exporters: Array) -> Mask:
        return isin_sorted(np.array(sorted(self._known), np.uint64), exporters)


def is_about_no_flow(table: FieldTable) -> Mask:
    event = table["nat_event"]
    unusable: Mask = (event > 0) & (_OF_NAT.take(event) == 0)
    return unusable
