"""Turns running totals, which some exporters send, into what each record adds."""

import numpy as np

from fogward_core.arrays import Floats, Ints, run_ends, run_starts
from fogward_core.base.flows import MAX_COUNT

START, PACKETS, SIZE = range(3)  # the columns of a record's totals
_SAME_START = 2.0  # seconds; many exporters stamp whole seconds


def repeated_counts(totals: Floats, senders: Ints, latest: Floats) -> Ints:
    """The packets and bytes in each record's totals that an earlier record has counted.

    `senders` are rows of `latest`, which has each sender's last totals and is brought up to date.
    Totals repeat those before them if they start no later and are no smaller.

    >>> totals = np.array([[10.0, 3, 300], [10, 5, 700], [90, 6, 800]])
    >>> repeated_counts(totals, np.array([0, 0, 0]), np.zeros((1, 3))).tolist()
    [[0, 0], [3, 300], [0, 0]]
    """
    order = senders.argsort(kind="stable")
    totals, senders = totals[order], senders[order]
    is_first = run_starts(senders)
    before = np.where(is_first[:, None], latest[senders], np.roll(totals, 1, 0))
    is_last = run_ends(is_first)
    latest[senders[is_last]] = totals[is_last]
    repeats = totals[:, START] < before[:, START] + _SAME_START
    repeats &= totals[:, SIZE] >= before[:, SIZE]
    counts = np.zeros((len(order), 2), np.int64)
    counts[order[repeats]] = before[repeats, PACKETS:].clip(0, MAX_COUNT)
    return counts
