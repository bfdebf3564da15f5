"""What firewalls and NATs say has happened to a connection: Cisco's NSEL, and RFC 8158."""

from collections import OrderedDict
from typing import NamedTuple, Self

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Mask, distinct, isin_sorted
from fogward_core.base.flows import MAX_COUNT, UNKNOWN
from fogward_core.base.hashing import five_tuple_hashes, hash_combine
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS
from fogward_core.formats.netflow.table import FieldTable
from fogward_core.formats.pairing.records import TOTALS, RecordBatch

MAX_UPDATED_DIRECTIONS = 32_768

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


class FirewallMemory:
    """What earlier events have shown."""

    def __init__(self) -> None:
        self._counting = FIFOCache[int, None](MAX_EXPORTERS)
        self._totals = OrderedDict[int, tuple[int, int]]()  # packets and bytes, for each direction

    def will_count(self, exporters: Array, counted: Mask) -> Mask:
        """Whether each row's exporter has counted packets in an event, now or before."""
        self._counting.update(dict.fromkeys(distinct(exporters[counted]).tolist()))
        return isin_sorted(np.array(sorted(self._counting), np.uint64), exporters)

    def add_up(self, records: RecordBatch, updated: Mask, deleted: Mask) -> None:
        """Makes running totals of an ASA's updates, as its teardown counts everything again."""
        if not (self._totals or updated.any()):
            return
        rows = np.flatnonzero(updated | deleted)
        own, totals = records[rows], self._totals
        keys = five_tuple_hashes(own.src, own.dst, own.src_port, own.dst_port, own.protocol)
        keys = hash_combine(hash_combine(keys, own.exporter), own.start.view(np.uint64))
        counters = list(zip(own.packets.tolist(), own.size.tolist(), strict=True))
        for place, (key, is_last) in enumerate(zip(keys.tolist(), deleted[rows], strict=True)):
            packets, size = totals.pop(key, (UNKNOWN, UNKNOWN))
            if not is_last:
                more = counters[place]
                totals[key] = counters[place] = _sum(packets, more[0]), _sum(size, more[1])
        while len(totals) > MAX_UPDATED_DIRECTIONS:
            totals.popitem(last=False)
        records.packets[rows], records.size[rows] = np.array(counters, np.int64).reshape(-1, 2).T
        records.traits[rows] |= TOTALS


def _sum(one: int, other: int) -> int:
    return max(one, other) if UNKNOWN in (one, other) else min(one + other, MAX_COUNT)


def is_about_no_flow(table: FieldTable) -> Mask:
    event = table["nat_event"]
    unusable: Mask = (event > 0) & (_OF_NAT.take(event) == 0)
    return unusable
