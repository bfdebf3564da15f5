"""Hands the rows of a RecordBatch to the pairing that takes one record at a time."""

from collections.abc import Iterator

from fogward_core.formats.netflow.recorded import ObservedRecord
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.pairing.records import COLUMNS, OPENER, RUNNING, TOTALS, RecordBatch


def one_by_one(records: RecordBatch) -> Iterator[ObservedRecord]:
    for row in zip(*(getattr(records, name).tolist() for name in COLUMNS), strict=True):
        traits = {"totals": TOTALS, "opener": OPENER, "running": RUNNING}
        record = OneWayRecord._make(
            [*row[2:14], *(bool(row[14] & bit) for bit in traits.values()), None]
        )
        if row[15] >= 0:
            quoted = OneWayRecord(record.dst, row[16], row[17], row[18], row[15], row[7], row[8])
            record = record._replace(quoted=quoted)
        yield str(row[0]), record, row[1]
