"""The addresses that devices have been given for listed names."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask, isin_sorted
from fogward_core.base.addresses import packed_column, words
from fogward_core.base.fair_eviction import entries_to_evict

MAX_ANSWERS = 4096  # of all devices together
ANSWER_SECONDS = 86_400.0  # since the latest look-up or call; malware ignores a record's TTL


class Answer(NamedTuple):
    """Why one device must not call one address."""

    name: str
    ends: float


class ListedAnswers:
    """A bounded table by host key and address. A busy device pushes out only its own entries."""

    def __init__(self) -> None:
        self.revision = 0
        self._answers: dict[tuple[bytes, bytes], Answer] = {}  # the oldest first
        self._addresses: frozenset[bytes] | None = None
        self._sorted: Array | None = None  # the last 8 bytes of each address

    def __len__(self) -> int:
        return len(self._answers)

    def __iter__(self) -> Iterator[tuple[bytes, bytes, str]]:
        return ((*key, each.name) for key, each in self._answers.items())

    def addresses(self) -> frozenset[bytes]:
        """Those of all devices, as they are now."""
        if self._addresses is None:
            self._addresses = frozenset(address for _, address in self._answers)
        return self._addresses

    def name_of(self, host: bytes, address: bytes) -> str | None:
        answer = self._answers.get((host, address))
        return answer.name if answer else None

    def add(self, host: bytes, address: bytes, name: str, now: float) -> None:
        earlier = self._answers.pop((host, address), None)
        self._answers[host, address] = Answer(name, now + ANSWER_SECONDS)
        if not earlier or earlier.name != name:
            self._changed()
        if len(self._answers) > MAX_ANSWERS:
            newest_first = list(reversed(self._answers))
            for key in entries_to_evict(newest_first, lambda key: key[0], MAX_ANSWERS // 4):
                del self._answers[key]

    def remove(self, host: bytes, address: bytes) -> None:
        if self._answers.pop((host, address), None):
            self._changed()

    def keep_only(self, is_listed: Callable[[str], bool]) -> None:
        for host, address, name in list(self):
            if not is_listed(name):
                self.remove(host, address)

    def expire(self, now: float) -> None:
        while self._answers and self._answers[oldest := next(iter(self._answers))].ends <= now:
            self.remove(*oldest)

    def may_have(self, addresses: Array) -> Mask:
        """Which addresses to ask `name_of` about."""
        if self._sorted is None:
            self._sorted = np.sort(words(packed_column(each for _, each in self._answers))[:, 1])
        return isin_sorted(self._sorted, words(addresses)[:, 1])

    def _changed(self) -> None:
        self.revision, self._addresses, self._sorted = self.revision + 1, None, None
