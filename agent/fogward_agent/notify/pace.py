"""Bounds how often one endpoint is sent a message."""

from collections import deque

from fogward_agent.notify.news import Priority

WINDOW_SECONDS = 3600.0
FREE_MESSAGES = 4  # in the window, which go at once
DIGEST_WEIGHT = 2  # a digest shows that more is likely to come
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 20.0, 900.0


class MessageRateLimit:
    """Doubles the pause after each message, once the last hour has had a few.

    What comes during a pause goes as one digest at its end. Only messages of the same priority or a
    higher one count, so a crowd of new devices cannot hold back a sanction.
    """

    def __init__(self) -> None:
        self._sent: deque[tuple[float, Priority]] = deque()

    def record(self, priority: Priority, is_digest: bool, now: float) -> None:
        self._sent.extend([(now, priority)] * (DIGEST_WEIGHT if is_digest else 1))
        while self._sent[0][0] < now - WINDOW_SECONDS:
            self._sent.popleft()

    def seconds_to_wait(self, priority: Priority, now: float) -> float:
        times = [at for at, sent in self._sent if sent >= priority and at > now - WINDOW_SECONDS]
        if (excess := len(times) - FREE_MESSAGES) < 0:
            return 0.0
        return max(times[-1] + min(MIN_PAUSE_SECONDS * 2.0**excess, MAX_PAUSE_SECONDS) - now, 0.0)
