"""Puts a log into the order in which its flows were observed, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.flows import COLUMNS, FlowBatch

WINDOW = 32_768


def in_observed_order(batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
    """Yields the reports sorted by time. Each can move ahead of at least WINDOW others.

    Out of order, hours of traffic would look like one burst.
    """
    waiting = {name: [np.empty(0, dtype)] for name, dtype in COLUMNS.items()}
    size = 0
    for batch in batches:
        for name, pieces in waiting.items():
            pieces.append(getattr(batch, name))
        size += len(batch)
        if size >= WINDOW * 3 // 2:
            yield _take_earliest(waiting, size - WINDOW)
            size = WINDOW
    yield _take_earliest(waiting, size)


def _take_earliest(waiting: dict[str, list[Array]], count: int) -> FlowBatch:
    """Removes the earliest reports, a column at a time so that the window is never held twice."""
    order = np.argsort(np.concatenate(waiting["observed"]), kind="stable")
    earliest = {}
    for name, pieces in waiting.items():
        column = np.concatenate(pieces)
        earliest[name], pieces[:] = column[order[:count]], [column[order[count:]]]
    return FlowBatch(**earliest)
