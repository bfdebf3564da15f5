"""Slows down the guessing of the password."""

import asyncio
import math
import time
from collections.abc import Callable

from cachetools import TTLCache

FREE_FAILURES = 5  # for typing mistakes
FIRST_WAIT_SECONDS = 5.0
MAX_WAIT_SECONDS = 300.0
FORGET_SECONDS = 3600.0
SECONDS_PER_FAILURE = 0.25  # for all clients together
MAX_QUEUED = 128
MAX_CLIENTS = 4096


class TooManyAttempts(Exception):
    """The attempt was not looked at. The client may try again after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)


class GuessLimit:
    """Limits the attempts to sign in, for each client and overall.

    A client that keeps failing waits twice as long each time. The overall limit is a queue, in
    which each client has one place, and not a lock: a device that takes many addresses delays the
    operator's turn by seconds, and does not take it away.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures = TTLCache[str, tuple[int, float]](MAX_CLIENTS, FORGET_SECONDS, clock)
        self._queued: set[str] = set()
        self._turn = asyncio.Lock()

    async def attempt(self, client: str, is_right: bool) -> None:
        """Returns when the client may learn whether it was right, or raises TooManyAttempts."""
        failures, not_before = self._failures.get(client, (0, -math.inf))
        if (wait := not_before - self._clock()) > 0:
            raise TooManyAttempts(wait)
        if client in self._queued or len(self._queued) >= MAX_QUEUED:
            raise TooManyAttempts(1)
        self._queued.add(client)
        try:
            async with self._turn:
                if is_right:
                    self._failures.pop(client, None)
                    return
                self._failures[client] = failures + 1, self._clock() + _wait_after(failures + 1)
                await asyncio.sleep(SECONDS_PER_FAILURE)
        finally:
            self._queued.discard(client)


def _wait_after(failures: int) -> float:
    """Returns the seconds until a client's next attempt.

    >>> [_wait_after(failures) for failures in (4, 5, 6, 5000)]
    [0.0, 5.0, 10.0, 300.0]
    """
    if failures < FREE_FAILURES:
        return 0.0
    return min(FIRST_WAIT_SECONDS * 2.0 ** min(failures - FREE_FAILURES, 32), MAX_WAIT_SECONDS)
