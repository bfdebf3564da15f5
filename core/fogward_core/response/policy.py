"""How much evidence earns which sanction, and for how long."""

from dataclasses import dataclass

from fogward_core.base.verdicts import Action
from fogward_core.response.sanctions import Sanction

MAX_MANUAL_BLOCK_SECONDS = 30 * 86_400.0


@dataclass(frozen=True, slots=True)
class Policy:
    """The thresholds and lengths of sanctions.

    Evidence is counted in flows that the model flags because of labels, and fades over ten minutes
    of traffic time. The loud behaviours have thresholds of their own.
    """

    alert_evidence: float = 10.0  # from here on, too, a device's traffic does not become habit
    rate_limit_evidence: float = 30.0
    block_evidence: float = 200.0
    rate_limit_seconds: float = 300.0
    block_seconds: float = 900.0
    longest_seconds: float = 86_400.0  # each repeat doubles a sanction, up to this
    unproven_seconds: float = 60.0  # for an outside address that may be forged
    max_blocked_devices: int = 10  # blocked whole; further ones are rate-limited instead

    def earned(self, evidence: float) -> Action:
        if evidence >= self.block_evidence:
            return Action.BLOCK
        return Action.RATE_LIMIT if evidence >= self.rate_limit_evidence else Action.ALLOW

    def is_short(self, sanction: Sanction | None) -> bool:
        """Whether it is one of the many that a flood of forged sources can bring."""
        if sanction is None or sanction.by_operator:
            return False
        return sanction.seconds <= self.unproven_seconds

    def seconds(self, action: Action, earlier_offences: int, proven: bool) -> float:
        """A sanction's length. It doubles with each earlier offence, up to `longest_seconds`."""
        first = self.block_seconds if action is Action.BLOCK else self.rate_limit_seconds
        if not proven:
            return min(first, self.unproven_seconds, self.longest_seconds)
        return min(first * 2.0 ** min(earlier_offences, 32), self.longest_seconds)
