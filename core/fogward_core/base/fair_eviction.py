"""Fair eviction from a bounded table: the sender with the most entries loses them first."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

T = TypeVar("T")


def entries_to_evict(
    entries: Sequence[T], sender_of: Callable[[T], Hashable], count: int
) -> list[T]:
    """The `count` entries to evict. `entries` are in order of worth, the most valuable first.

    Every sender keeps its first entry before any keeps its second, and so on.

    >>> entries_to_evict(["a1", "a2", "a3", "b1"], lambda entry: entry[0], 2)
    ['a3', 'a2']
    """
    if count <= 0:
        return []
    held = Counter[Hashable]()
    ranks = []
    for place, sender in enumerate(map(sender_of, entries)):
        held[sender] += 1
        ranks.append((held[sender], place))
    return [entries[place] for _, place in heapq.nlargest(count, ranks)]
