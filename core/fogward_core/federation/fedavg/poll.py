"""One question to some members of an aggregator, and the answers that come in time."""

import math
from collections.abc import Iterable
from typing import Generic, TypeVar

from fogward_core.errors import InputError

_Answer = TypeVar("_Answer")


class Roll(Generic[_Answer]):
    def __init__(self, asked: Iterable[str], closes_at: float) -> None:
        self.asked = frozenset(asked)
        self.waiting = set(self.asked)
        self.closes_at = closes_at
        self.answers: dict[str, _Answer] = {}

    def tick_off(self, name: str, now: float) -> None:
        """Uses up the one answer that `name` has. Raises InputError if it has none."""
        if name not in self.asked:
            raise InputError("not asked: it joined after the round began, or was dropped from it")
        if name not in self.waiting:
            raise InputError("repeated: it has answered already")
        if now > self.closes_at:
            raise InputError(f"late: {now - self.closes_at:.1f} s after the deadline")
        self.waiting.remove(name)

    @property
    def ends_at(self) -> float:
        """In the past once nobody is awaited."""
        return self.closes_at if self.waiting else -math.inf
