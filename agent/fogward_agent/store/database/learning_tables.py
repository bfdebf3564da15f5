"""Reads and writes the tables of labelled examples and of checkpoints."""

import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from itertools import count, repeat

import numpy as np

from fogward_agent.store.checkpoints import Checkpoint, CheckpointRecord, Spans, spans_from
from fogward_core.arrays import Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.detectors.feature_versions import is_earlier
from fogward_core.errors import InputError
from fogward_core.features.context import CONTEXT
from fogward_core.labels.processor import Examples, TeachingResult

_WITHIN = (
    "EXISTS (SELECT 1 FROM json_each(:spans) WHERE number >= json_extract(value, '$[0]') "
    "AND number < json_extract(value, '$[1]'))"
)


def read_examples(connection: sqlite3.Connection, first: int, within: Spans | None) -> Examples:
    """Returns the examples from number `first` on: oldest first, the classes interleaved.

    A flow has its latest label; the one that this replaced is kept for a rollback to return to. A
    column that was not stored reads 0. With `within`, it returns those of a checkpoint.
    """
    layouts = {row[0]: json.loads(row[1]) for row in connection.execute("SELECT * FROM layouts")}
    wanted = "NOT withdrawn" if within is None else _WITHIN
    rows = connection.execute(
        "SELECT flow_id, attack, teacher, weight, layout, context FROM examples "
        f"WHERE number IN (SELECT max(number) FROM examples WHERE {wanted} AND number >= :first "
        "GROUP BY flow_id, context) "
        "ORDER BY percent_rank() OVER (PARTITION BY attack ORDER BY number), attack",
        {"first": first, "spans": json.dumps(within)},
    ).fetchall()
    context = np.zeros((len(rows), len(CONTEXT)), np.float32)
    for row, (*_, layout, packed) in zip(context, rows, strict=True):
        stored = dict(zip(layouts[layout], np.frombuffer(packed, "<f4"), strict=True))
        row[:] = [stored.get(name, 0) for name in CONTEXT]
    return Examples(
        np.array([int(row[0]) for row in rows], np.uint64),
        np.array([row[1] for row in rows], bool),
        context,
        np.array([Teacher[str(row[2]).upper()] for row in rows], np.int8),
        np.array([row[3] for row in rows], float),
    )


def add_examples(
    connection: sqlite3.Connection,
    lessons: Sequence[TeachingResult],
    first_numbers: Mapping[TeachingResult, int],
    max_examples: int,
) -> None:
    """Adds the lessons' labels, and trims each class to half of `max_examples`.

    A class keeps the operator's labels and then its newest, so no flood displaces the operator's.
    """
    columns = (json.dumps(CONTEXT),)
    connection.execute("INSERT OR IGNORE INTO layouts (columns) VALUES (?)", columns)
    (layout,) = connection.execute("SELECT id FROM layouts WHERE columns = ?", columns).fetchone()
    for lesson in lessons:
        learned, teacher = lesson.learned, lesson.teacher.name.lower()
        numbers = count(first_numbers[lesson]) if lesson in first_numbers else repeat(None)
        told = learned.attack.tolist(), learned.weight.tolist()
        labels = zip(_flows(learned), numbers, *told, strict=False)
        connection.executemany(
            "INSERT INTO examples (flow_id, context, number, attack, weight, layout, teacher) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((*flow, *label, layout, teacher) for flow, *label in labels),
        )
    room, query = max_examples // 2, "SELECT count(*) FROM examples WHERE attack = ?"
    for attack in (False, True):
        if connection.execute(query, (attack,)).fetchone()[0] > room:
            connection.execute(
                "DELETE FROM examples WHERE number IN (SELECT number FROM examples WHERE attack = ?"
                " ORDER BY withdrawn, teacher = 'operator' DESC, number DESC LIMIT -1 OFFSET ?)",
                (attack, _kept(room)),
            )


def guaranteed_room(connection: sqlite3.Connection, max_examples: int) -> int:
    """Returns how many of the newest labels are sure to stay, whatever their class and teacher."""
    query = "SELECT count(*) FROM examples WHERE teacher = 'operator'"
    return max(_kept(max_examples // 2) - int(connection.execute(query).fetchone()[0]), 0)


def withdraw_all_but(connection: sqlite3.Connection, known: Spans) -> None:
    """Withdraws the examples outside `known`, and restores those inside it."""
    connection.execute(
        f"UPDATE examples SET withdrawn = NOT withdrawn WHERE withdrawn = {_WITHIN}",
        {"spans": json.dumps(known)},
    )


def _kept(room: int) -> int:
    """Returns what a full class is trimmed to. The slack spares most saves a deletion."""
    return room - room // 100


def _flows(examples: Examples) -> list[tuple[str, bytes]]:
    """Returns each flow's id and context. A sender may use an id again after a restart."""
    contexts = (row.tobytes() for row in examples.context.astype("<f4"))
    return list(zip(map(str, examples.id.tolist()), contexts, strict=True))


def read_checkpoint_list(connection: sqlite3.Connection, basis: str) -> CheckpointRecord:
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
    usable = tuple(
        each if its_basis == basis else each._replace(earlier_basis=its_basis)
        for its_basis, each in every
        if its_basis == basis or is_earlier(its_basis, basis)
    )
    return CheckpointRecord(basis, spans_from(labels), next_label, int(rollbacks), next_id, usable)


def read_checkpoint(connection: sqlite3.Connection, wanted: int) -> Tensors:
    try:
        query = "SELECT state FROM checkpoints WHERE id = ?"
        (packed,) = connection.execute(query, (wanted,)).fetchone()
        return decode_tensors(zlib.decompress(packed))  # which verifies a checksum
    except (sqlite3.Error, zlib.error, TypeError, InputError) as error:
        raise InputError(f"checkpoint {wanted} is damaged ({error}); choose another") from None


def write_checkpoints(connection: sqlite3.Connection, record: CheckpointRecord) -> None:
    """Adds the new checkpoints and deletes all unlisted ones, even another detector's."""
    for number, taken, labels, before_rollback, _ in record.checkpoints:
        if number in record.unsaved:
            packed = zlib.compress(encode_tensors(record.unsaved[number]), level=1)
            row = number, record.basis, taken, json.dumps(labels), before_rollback, packed
            connection.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", row)
    # Last, since pages that one transaction frees and fills again are also written to the journal.
    kept = json.dumps([each.id for each in record.checkpoints])
    delete = "DELETE FROM checkpoints WHERE id NOT IN (SELECT value FROM json_each(?))"
    connection.execute(delete, (kept,))


def write_checkpoint_list(connection: sqlite3.Connection, record: CheckpointRecord) -> None:
    """Saves which labels the model knows. Call it after the examples are added."""
    saved = connection.execute("SELECT * FROM history").fetchone()
    row = json.dumps(record.labels), record.next_label, record.rollbacks
    if row != saved:
        connection.execute("UPDATE history SET labels = ?, next_label = ?, rollbacks = ?", row)
    if record.rollbacks != saved[-1]:
        withdraw_all_but(connection, record.labels)
