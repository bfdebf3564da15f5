"""What firewalls and NATs say has happened to a connection: Cisco's NSEL, and RFC 8158."""

from collections import OrderedDict
from itertools import zip_longest
from operator import ge
from typing import NamedTuple, Self

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Mask, distinct, isin_sorted
from fogward_core.base.flows import MAX_COUNT, UNKNOWN
from fogward_core.base.hashing import five_tuple_hashes, hash_combine
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS
from fogward_core.formats.netflow.table import FieldTable
from fogward_core.formats.pairing.records import TOTALS, RecordBatch

MAX_RUNNING_CONNECTIONS = 16_384
UNNAMED_EVENT = 255  # one of an ASA's, in a table that does not say which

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
    unnamed: Mask  # also among the created if it counts nothing, and else among the deleted

    @classmethod
    def of(cls, table: FieldTable) -> Self | None:
        """None if no template has events."""
        if "firewall_event" not in table and "nat_event" not in table:
            return None
        event = table["firewall_event"]
        event = np.where(event > 0, event, _OF_NAT.take(table["nat_event"]))
        denied = (event == _DENIED) & (table["asa_event"] != _NOT_A_SYN)
        unnamed, counts = event == UNNAMED_EVENT, table.has("initiator_bytes")
        created = (event == _CREATED) | (unnamed & ~counts)
        deleted = (event == _DELETED) | (unnamed & counts)
        return cls(created, event == _UPDATED, deleted, denied, unnamed)


class ExporterSet:
    """The exporters that have shown some habit."""

    def __init__(self) -> None:
        self._members = FIFOCache[int, None](MAX_EXPORTERS)

    def note(self, exporters: Array, shows: Mask) -> Mask:
        """Whether each row's exporter has shown it, in these rows or before."""
        self._members.update(dict.fromkeys(distinct(exporters[shows]).tolist()))
        return isin_sorted(np.array(sorted(self._members), np.uint64), exporters)


class _Connection(NamedTuple):
    start: float
    end: float
    counters: list[int]  # the packets and bytes of each direction


class RunningTotals:
    """Adds up an ASA's updates, because its teardown counts everything again.

    An update counts from the one before, and gives that moment as its start. It comes out with the
    start of its connection and the totals so far, which is how the teardown has them.
    """

    def __init__(self) -> None:
        self._running = OrderedDict[int, _Connection]()

    def add_up(self, directions: list[RecordBatch], events: Events, counts: Mask) -> None:
        """Changes the records in place. `counts` are the rows with an ASA's counters."""
        if not (self._running or (events.updated | events.unnamed).any()):
            return
        rows = np.flatnonzero(events.created | (counts & (events.updated | events.deleted)))
        own = directions[0][rows]
        keys = five_tuple_hashes(own.src, own.dst, own.src_port, own.dst_port, own.protocol)
        columns = [column for way in directions for column in (way.packets, way.size)]
        counters = np.column_stack([column[rows] for column in columns])
        stated = map(_Connection, own.start.tolist(), own.end.tolist(), counters.tolist())
        kinds = (each[rows].tolist() for each in (events.created, events.deleted, events.unnamed))
        totals = list(map(self._add, hash_combine(keys, own.exporter).tolist(), stated, *kinds))
        while len(self._running) > MAX_RUNNING_CONNECTIONS:
            self._running.popitem(last=False)
        if totals:
            starts, ends, sums = zip(*totals, strict=True)
            for column, values in zip(columns, np.transpose(sums), strict=True):
                column[rows] = values
            for way in directions:
                way.start[rows], way.end[rows] = starts, ends
                way.traits[rows[counts[rows]]] |= TOTALS

    def _add(
        self, key: int, event: _Connection, is_first: bool, is_last: bool, is_unnamed: bool
    ) -> _Connection:
        before = self._running.pop(key, None)
        if is_first or not before:
            # An unnamed event with no creation before it is a short connection's only one.
            may_be_repeated = is_first if is_unnamed else not (is_first or is_last)
            if may_be_repeated:
                self._running[key] = event
            return event
        if is_last and not is_unnamed:
            return event
        pairs = zip_longest(event.counters, before.counters, fillvalue=UNKNOWN)
        sums = [_sum(*pair) for pair in pairs][: len(event.counters)]
        total = self._running[key] = _Connection(before.start, max(before.end, event.end), sums)
        # Should this have been an update after all, the next event makes up for it.
        is_teardown = is_unnamed and event.start <= before.start
        is_teardown &= all(map(ge, event.counters, before.counters))
        return total._replace(counters=event.counters) if is_teardown else total


def _sum(one: int, other: int) -> int:
    return max(one, other) if UNKNOWN in (one, other) else min(one + other, MAX_COUNT)


def is_about_no_flow(table: FieldTable) -> Mask:
    event = table["nat_event"]
    unusable: Mask = (event > 0) & (_OF_NAT.take(event) == 0)
    return unusable
