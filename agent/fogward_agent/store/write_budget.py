"""How often changed sanctions may be written, so that a storm of them cannot wear out a card."""

BURST = 200.0
SECONDS_A_SAVE = 60.0


class Ration:
    """Short sanctions, which a forger can cause at will, may use only half of it."""

    def __init__(self, now: float) -> None:
        self._left, self._as_of = BURST, now

    def take(self, now: float, short: bool) -> bool:
        self._left = min(self._left + (now - self._as_of) / SECONDS_A_SAVE, BURST)
        self._as_of = now
        if self._left < 1 + short * BURST / 2:
            return False
        self._left -= 1
        return True
