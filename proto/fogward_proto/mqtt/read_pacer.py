"""Decides when a connection may leave its socket unread for a moment."""

import math

PAUSE_SECONDS = 0.015
PROBE_SECONDS = 0.018  # after a new record, so that a steady stream then stays below it
MIN_MESSAGES = 4  # in the length of a pause; fewer are cheap enough one at a time
CATCH_UP_SECONDS = 0.045


class ReadPacer:
    """Lets a stream of small messages gather in the socket, as waking up costs more than one does.

    A broker sends only so many messages before it waits for their acknowledgements, and does not
    say how many: 20 for Mosquitto, unless it is set to 1. A pause that ends with that many has
    held the broker up. So whenever a pause gathers as many as any did before, reading goes on
    without pauses for a while, and a backlog drains at full speed.
    """

    def __init__(self) -> None:
        self._is_paused = False
        self._most_gathered, self._seconds = 0, PAUSE_SECONDS
        self._counted, self._counting_until = 0, -math.inf
        self._catching_up_until = -math.inf

    def catch_up(self, now: float) -> None:
        """Notes that more may be waiting than a read has taken."""
        self._is_paused, self._catching_up_until = False, now + CATCH_UP_SECONDS

    def pause_after(self, messages: int, now: float) -> float:
        """Seconds for which not to read, after a read that emptied the socket."""
        if self._is_paused:
            self._seconds = PROBE_SECONDS if messages > self._most_gathered else PAUSE_SECONDS
            if messages >= self._most_gathered:
                self._most_gathered = messages
                self.catch_up(now)
            self._counted = 0
        elif now >= self._counting_until:
            self._counted, self._counting_until = 0, now + PAUSE_SECONDS
        self._counted += messages
        self._is_paused = self._counted >= MIN_MESSAGES and now >= self._catching_up_until
        return self._seconds if self._is_paused else 0.0
