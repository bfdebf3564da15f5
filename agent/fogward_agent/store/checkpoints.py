"""The tables that hold a history."""

import json
import sqlite3
import zlib

from fogward_agent.store.database.learning_tables import withdraw_all_but
from fogward_agent.store.history import Checkpoint, HistoryRecord
from fogward_agent.store.spans import spans_from
from fogward_core.arrays import Tensors
from fogward_core.base.tensor_bytes import decode_tensors, encode_tensors
from fogward_core.errors import InputError


def read_history(connection: sqlite3.Connection, basis: str) -> HistoryRecord:
    labels, next_label, rollbacks = connection.execute("SELECT * FROM history").fetchone()
    query = "SELECT basis, id, taken, labels, before_rollback FROM checkpoints ORDER BY id"
    every = [
        (its_basis, Checkpoint(number, float(taken), spans_from(known), bool(before_rollback)))
        for its_basis, number, taken, known, before_rollback in connection.execute(query)
    ]
    # A crash can leave a checkpoint that is ahead of the rest, and a salvage an example.
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM examples").fetchone()
    next_label = max(next_label, last + 1)
    next_label = max([int(next_label), *(end for _, each in every for _, end in each.labels)])
    next_id = 1 + max((each.id for _, each in every), default=0)
    usable = tuple(each for its_basis, each in every if its_basis == basis)
    return HistoryRecord(basis, spans_from(labels), next_label, int(rollbacks), next_id, usable)


def read_checkpoint(connection: sqlite3.Connection, wanted: int) -> Tensors:
    try:
        query = "SELECT state FROM checkpoints WHERE id = ?"
        (packed,) = connection.execute(query, (wanted,)).fetchone()
        return decode_tensors(zlib.decompress(packed))  # which verifies a checksum
    except (sqlite3.Error, zlib.error, TypeError, InputError) as error:
        raise InputError(f"checkpoint {wanted} is damaged ({error}); choose another") from None


def write_checkpoints(connection: sqlite3.Connection, record: HistoryRecord) -> None:
    """Those of another detector or prior make room too."""
    for number, taken, labels, before_rollback in record.checkpoints:
        if number in record.unsaved:
            packed = zlib.compress(encode_tensors(record.unsaved[number]), level=1)
            row = number, record.basis, taken, json.dumps(labels), before_rollback, packed
            connection.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", row)
    # Last, since pages that one transaction frees and fills again are also written to the journal.
    kept = json.dumps([each.id for each in record.checkpoints])
    connection.execute(
        "DELETE FROM checkpoints WHERE id NOT IN (SELECT value FROM json_each(?))", (kept,)
    )


def write_history(connection: sqlite3.Connection, record: HistoryRecord) -> None:
    """Call after the examples are added."""
    saved = connection.execute("SELECT * FROM history").fetchone()
    row = json.dumps(record.labels), record.next_label, record.rollbacks
    if row != saved:
        connection.execute("UPDATE history SET labels = ?, next_label = ?, rollbacks = ?", row)
    if record.rollbacks != saved[-1]:
        withdraw_all_but(connection, record.labels)
