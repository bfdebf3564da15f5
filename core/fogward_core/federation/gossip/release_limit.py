"""How often a node may release a summary, so that its traffic does not grow with the fleet."""

import math

SUMMARIES_A_ROUND = 5  # that reach a node, on average, however many origins there are
MIN_ROUNDS = 2
BURST = 4.0


class ReleaseRateLimit:
    """A token bucket for a node's summaries, which refills more slowly in a larger fleet.

    Routine releases leave a reserve, so that news of a missed attack seldom has to wait.
    """

    def __init__(self) -> None:
        self.round_seconds = 0.0  # the gossip interval; at 0 there is no limit
        self._left, self._as_of = BURST, -math.inf

    def take(self, now: float, origins: int, pressing: bool) -> bool:
        if not self.round_seconds:
            return True
        gap = self.round_seconds * max(origins / SUMMARIES_A_ROUND, MIN_ROUNDS)
        self._left, self._as_of = min(self._left + (now - self._as_of) / gap, BURST), now
        if self._left < (1 if pressing else BURST):
            return False
        self._left -= 1
        return True
