"""Cuts sorted records into pieces, and finds the pieces that begin a conversation.

A piece is a run of records between the same ends, within which neither a new conversation nor a
new report can begin. So it can be added up at once, and few pieces need a look one by one.
"""

from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, rows_where, run_ends, run_heads
from fogward_core.base.flows import ACK, SYN
from fogward_core.formats.pairing.marks import FLAGS, OPENS, OVER, is_closed, is_established

PAIRING_TIMEOUT = 1.0  # for which a record waits for others to be reported with
IDLE_TIMEOUT = 60.0
# For a connection that is established and not closed. TCP's keep-alives come every two hours.
TCP_IDLE_TIMEOUT = 2.25 * 3600
_REOPENING_PAUSE = 1.0


def report_starts(new_key: Mask, times: Floats) -> Mask:
    """The rows that come PAIRING_TIMEOUT or more after the last such row, or as long before."""
    starts = new_key.copy()
    starts[1:] |= ~(np.abs(times[1:] - times[:-1]) < PAIRING_TIMEOUT)  # true for NaN too
    firsts, lasts = rows_where(starts), rows_where(run_ends(starts))
    if np.count_nonzero(is_long := times[lasts] - times[firsts] >= PAIRING_TIMEOUT):
        found, listed = [], times.tolist()
        for row, last in zip(firsts[is_long].tolist(), lasts[is_long].tolist(), strict=True):
            while listed[last] - listed[row] >= PAIRING_TIMEOUT:
                row = bisect_left(listed, listed[row] + PAIRING_TIMEOUT, row + 1, last)
                found.append(row)
        starts[found] = True
    return starts


def pauses(new_key: Mask, start: Floats, end: Floats) -> Mask:
    """The rows so far in time from the row before that they may begin a conversation."""
    paused = ~new_key
    paused[1:] &= np.maximum(start[1:] - end[:-1], start[:-1] - end[1:]) > _REOPENING_PAUSE
    return paused


class Pieces(NamedTuple):
    """What decides whether each piece goes on with the conversation before it."""

    new_key: Mask
    start: Floats
    end: Floats
    one: Array  # the marks of each side
    other: Array
    # Of its first record.
    first_start: Floats
    first_end: Floats
    first_marks: Array
    first_side: Array


def conversation_starts(pieces: Pieces, paused: Mask) -> Mask:
    """Each answer depends on those before it, so this loops over the keys that have a pause."""
    starts = pieces.new_key.copy()
    heads = run_heads(starts)
    has_pause = np.zeros(len(starts), bool)
    has_pause[heads[paused]] = True
    rows = rows_where(has_pause.take(heads))
    found, start, end, one, other = [], 0.0, 0.0, 0, 0
    columns = [column.take(rows).tolist() for column in pieces]
    for is_new, low, high, marks, others, began, ended, sent, side in zip(*columns, strict=True):
        pause = began - end if began > end else start - ended
        if is_new or (pause > _REOPENING_PAUSE and pause > _max_pause(one, other, sent, side)):
            start, end, one, other = low, high, marks, others
            found.append(True)
        else:
            start, end = low if low < start else start, high if high > end else end
            one, other = one | marks, other | others
            found.append(False)
    starts[rows] = found
    return starts


@lru_cache(1024)
def _max_pause(one: int, other: int, sent: int, side: int) -> float:
    """After which a record with the marks `sent` is a new flow between the same ends."""
    sides = np.array([one, other])
    established, closed = is_established(*sides), is_closed(*sides)
    if sent & SYN and (established or closed):
        # A server repeats its SYN-ACK if the client's ACK is lost.
        return IDLE_TIMEOUT if sent & FLAGS == SYN | ACK and sides[1 - side] & OPENS else 0.0
    if sent & OPENS and (one | other) & OVER:
        return 0.0
    return TCP_IDLE_TIMEOUT if established and not closed else IDLE_TIMEOUT
