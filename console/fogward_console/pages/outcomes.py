"""What came of recent actions, for the page that follows each."""

import secrets
from typing import NamedTuple

from cachetools import TTLCache

MAX_OUTCOMES = 64
SHOWN_SECONDS = 120.0  # after that, the history offers the undoing


class ActionOutcome(NamedTuple):
    """What an action did. Each of `orders` is "NODE:NUMBER", as the action `undo` takes it."""

    text: str
    orders: list[str]
    warning: str | None


class Outcomes:
    """Keeps each outcome under a random key, so that no link can make a page say something."""

    def __init__(self) -> None:
        self._kept: TTLCache[str, ActionOutcome] = TTLCache(MAX_OUTCOMES, SHOWN_SECONDS)

    def add(self, outcome: ActionOutcome) -> str:
        self._kept[key := secrets.token_urlsafe(6)] = outcome
        return key

    def get(self, key: str) -> ActionOutcome | None:
        return self._kept.get(key)
