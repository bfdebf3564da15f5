"""Accounts for a differential-privacy budget."""

from fractions import Fraction

from fogward_core.errors import InputError

MIN_NEW_LABELS = 200  # a release over fewer would be all noise, and cost the same
MIN_COST, MAX_COST = 1e-6, 1e6  # what the noise's integers have room for


class PrivacyBudget:
    """A total ε that is spent in equal parts, one for each release.

    The parts add up by basic composition (Dwork and Roth, "The Algorithmic Foundations of
    Differential Privacy", 2014). They are fractions, so that ten parts of 0.1 are exactly 1.

    >>> budget = PrivacyBudget(epsilon=1.0, rounds=2)
    >>> [budget.pay(labels) for labels in (100, 200, 400, 600)]
    [False, True, True, False]
    """

    def __init__(self, epsilon: float, rounds: int, new_labels: int = MIN_NEW_LABELS) -> None:
        if not rounds * Fraction(MIN_COST) <= epsilon <= rounds * Fraction(MAX_COST):
            raise InputError(
                "bad setting: privacy_epsilon / privacy_rounds must be from "
                f"{MIN_COST:f} to {MAX_COST:,.0f}"
            )
        self.total = Fraction(str(epsilon))
        self.cost = self.total / rounds
        self.spent = Fraction(0)
        self.labels = 0  # how many there had been at the last release
        self.is_known = True  # False while the record of what was spent cannot be read
        self._new_labels = new_labels

    @property
    def left(self) -> Fraction:
        return max(self.total - self.spent, Fraction(0))

    @property
    def rounds_left(self) -> int:
        return self.left // self.cost

    def is_due(self, labels: int) -> bool:
        """Whether a part is left, and enough labels have come since the last release."""
        self.labels = min(self.labels, labels)  # a rollback or another detector counts anew
        return self.rounds_left > 0 and labels - self.labels >= self._new_labels

    def pay(self, labels: int) -> bool:
        """Spends one part if a release is due. Release only if this returns True."""
        if due := self.is_due(labels):
            self.spent, self.labels = self.spent + self.cost, labels
        return due
