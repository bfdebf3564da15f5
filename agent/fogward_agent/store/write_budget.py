"""How often changed sanctions may be written, so that a storm of them cannot wear out a card."""

MAX_WRITE_BURST = 200.0
SECONDS_PER_WRITE = 60.0


class WriteBudget:
    """Short sanctions, which a forger can cause at will, may use only half of it."""

    def __init__(self, now: float) -> None:
        self._left, self._as_of = MAX_WRITE_BURST, now

    def take(self, now: float, short: bool) -> bool:
        self._left = min(self._left + (now - self._as_of) / SECONDS_PER_WRITE, MAX_WRITE_BURST)
        self._as_of = now
        if self._left < 1 + short * MAX_WRITE_BURST / 2:
            return False
        self._left -= 1
        return True
