"""Sets up differential privacy for a running agent, with a budget that is kept on disk."""

import logging
import os
from fractions import Fraction
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from fogward_agent.config.settings import Settings
from fogward_agent.learning.privacy.budget import PrivacyBudget
from fogward_agent.learning.privacy.mechanism import STEPS, PrivateSteps
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.damage import MissingFile, UnusableFile
from fogward_agent.store.json_file import VersionedJson, read_json
from fogward_core.detectors.fedavg.local_training import PrivacyMechanism
from fogward_proto.runtime.files import write_atomically

log = logging.getLogger(__name__)


def privacy_for(settings: Settings, metrics: AgentMetrics) -> PrivacyMechanism | None:
    """Returns the mechanism that the settings ask for, if any. It writes nothing yet.

    Raises InputError if the budget is out of range, or OpenDP is not installed.
    """
    if (epsilon := settings.privacy_epsilon) is None:
        return None
    budget = BudgetFile(settings.state_dir, epsilon, settings.privacy_rounds, metrics)
    return PrivateSteps(budget, STEPS[settings.detector], repeats=bool(settings.aggregator))


class _Account(VersionedJson, kw_only=True):
    spent: Annotated[str, Meta(pattern=r"^[0-9]+(/[1-9][0-9]*)?\Z", max_length=4000)]
    labels: Annotated[int, Meta(ge=0)]


class BudgetFile(PrivacyBudget):
    """A privacy budget that is kept in a file of its own, so that no rollback can refund it.

    It pays for nothing while that file is unusable, and leaves the file where it is.
    """

    def __init__(self, folder: Path, epsilon: float, rounds: int, metrics: AgentMetrics) -> None:
        super().__init__(epsilon, rounds)
        self._path = folder / "privacy.json"
        self._marker = folder / "privacy.used"  # so that a lost file refunds nothing
        self._metrics = metrics
        metrics.privacy_left.set_function(lambda: float(self.left) * self.is_known)
        if self._read():
            self._log_rounds_left()

    def pay(self, labels: int) -> bool:
        """Spends one part, and returns True only once that is on the disk."""
        # An agent that was stopping as this one started may have spent more.
        if not (self.is_due(labels) and self._read() and self.is_due(labels)):
            return False
        account = _Account(spent=str(self.spent + self.cost), labels=labels)
        try:
            write_atomically(self._path, account.to_json())
            self._marker.touch(0o600)
        except OSError as error:
            self._metrics.store_errors.inc()
            text = f"sharing nothing, as the privacy budget cannot be saved: {error.strerror}"
            self._metrics.problems.report("saving the budget", text)
            return False
        self._metrics.problems.clear("saving the budget")
        super().pay(labels)
        self._log_rounds_left()
        return True

    def _read(self) -> bool:
        try:
            account = read_json(self._path, _Account)
            if account is None and os.path.lexists(self._marker):
                raise MissingFile(self._path)
        except UnusableFile as fault:
            self.is_known = False
            self._metrics.problems.report(
                self._path.name,
                f"{fault}. It records the privacy budget spent so far, so the node shares nothing "
                f"until it is restored. To spend it all anew, remove it and {self._marker.name}",
            )
            return False
        self.is_known = True
        self._metrics.problems.clear(self._path.name)
        if account and Fraction(account.spent) > self.spent:
            self.spent, self.labels = Fraction(account.spent), account.labels
        return True

    def _log_rounds_left(self) -> None:
        if self.rounds_left:
            log.info("the privacy budget pays for %d more contributions", self.rounds_left)
        else:
            log.info("the privacy budget is spent: this node learns on, and contributes no more")
