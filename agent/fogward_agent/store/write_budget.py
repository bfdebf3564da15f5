"""Limits how much a part of the agent writes, so that a storm cannot wear out an SD card."""

_DAY = 86_400.0


class WriteBudget:
    """A token bucket of writes, entries or bytes. It starts full, and `now` is monotonic seconds.

    The size of a write is known only afterwards, so `spend` may leave the budget in debt.

    >>> budget = WriteBudget(0, burst=1000, per_day=86_400)
    >>> budget.spend(0, 1500)
    >>> budget.left(100), budget.seconds_in_debt(100), budget.left(9000)
    (-400.0, 400.0, 1000)
    """

    def __init__(self, now: float, burst: float, per_day: float) -> None:
        self._burst, self._per_second = burst, per_day / _DAY
        self._left, self._as_of = burst, now

    def left(self, now: float) -> float:
        return min(self._left + (now - self._as_of) * self._per_second, self._burst)

    def spend(self, now: float, amount: float) -> None:
        self._left, self._as_of = self.left(now) - amount, now

    def seconds_in_debt(self, now: float) -> float:
        return max(-self.left(now) / self._per_second, 0)

    def allows(self, now: float, *, minor: bool = False) -> bool:
        """Whether there is room for a write. A `minor` one leaves half of the burst to others."""
        return self.left(now) >= 1 + minor * self._burst / 2

    def take(self, now: float, *, minor: bool = False) -> bool:
        """Spends one, if the budget allows it."""
        if allowed := self.allows(now, minor=minor):
            self.spend(now, 1)
        return allowed
