"""Bounds how often one endpoint is sent a message."""

from collections import deque

from fogward_agent.notify.news import Priority

WINDOW_SECONDS = 3600.0
FREE_MESSAGES = 4  # in the window, which go at once
STORM_SUBJECTS = 4  # in one message, which show that more are likely to come
STORM_WEIGHT = 2
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 20.0, 900.0


class MessageRateLimit:
    """Doubles the pause after each message, once the last hour has had a few.

    What comes during a pause goes as one digest at its end, and a storm's digest brings a pause at
    once. Only messages of the same priority or a higher one count, so a crowd of new devices cannot
    hold back a sanction.
    """

    def __init__(self) -> None:
        self._sent: deque[tuple[float, Priority]] = deque()

    def record(self, priority: Priority, is_storm: bool, now: float) -> None:
        unused = FREE_MESSAGES - len(self._times(priority, now))
        self._sent.extend([(now, priority)] * (max(unused, STORM_WEIGHT) if is_storm else 1))
        while self._sent[0][0] < now - WINDOW_SECONDS:
            self._sent.popleft()

    def seconds_to_wait(self, priority: Priority, now: float) -> float:
        times = self._times(priority, now)
        if (excess := len(times) - FREE_MESSAGES) < 0:
            return 0.0
        return max(times[-1] + min(MIN_PAUSE_SECONDS * 2.0**excess, MAX_PAUSE_SECONDS) - now, 0.0)

    def _times(self, priority: Priority, now: float) -> list[float]:
        return [at for at, sent in self._sent if sent >= priority and at > now - WINDOW_SECONDS]
