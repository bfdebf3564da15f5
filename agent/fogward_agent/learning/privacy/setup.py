"""Differential privacy for what `svm` and `ddql` share."""

from fogward_agent.config.settings import Settings
from fogward_agent.learning.privacy.budget_file import BudgetFile
from fogward_agent.learning.privacy.mechanism import STEPS, PrivateSteps
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.detectors.fedavg.local_training import Privacy


def privacy_for(settings: Settings, metrics: AgentMetrics) -> Privacy | None:
    """Writes nothing until its first release. Raises InputError if it cannot keep its promise."""
    if settings.privacy_epsilon is None:
        return None
    budget = BudgetFile(
        settings.state_dir, settings.privacy_epsilon, settings.privacy_rounds, metrics
    )
    return PrivateSteps(budget, STEPS[settings.detector], repeats=bool(settings.aggregator))
