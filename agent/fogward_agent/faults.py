"""Finds what keeps a running agent from guarding, for its notifications."""

from collections.abc import Sequence

from fogward_agent.config.settings import Settings
from fogward_agent.guard import Guard
from fogward_agent.notify.outages import FIREWALL, Fault
from fogward_agent.sources.source import Source

# For how long each may fail before the operator is told.
FIREWALL_GRACE_SECONDS = 5.0  # two of the enforcer's tries
SOURCE_GRACE_SECONDS = 30.0  # a log is missing for a moment when it is rotated
BROKER_GRACE_SECONDS = 60.0  # a broker restarts at each upgrade


def guarding_faults(
    guard: Guard, sources: Sequence[Source], settings: Settings
) -> dict[str, Fault]:
    """Returns the fault of each part that guards and does not work now."""
    faults = {}
    if guard.firewall_problem and guard.mode == "enforce":
        text = f"the firewall fails, so sanctions may drop nothing: {guard.firewall_problem}"
        faults[FIREWALL] = Fault(text, FIREWALL_GRACE_SECONDS)
    for source in sources:
        if source.reads_flows and (failure := source.failure):
            text = f"no flows come from {source.name}: {failure}"
            faults[source.name] = Fault(text, SOURCE_GRACE_SECONDS)
    if settings.broker and not any(each.reaches_broker for each in sources):
        text = "the link to the broker is lost, so no flows or events pass that way"
        faults["broker"] = Fault(text, BROKER_GRACE_SECONDS)
    return faults
