"""Checks the endpoints of the setting `notify`, without sending them anything."""

import asyncio

from fogward_agent.config.settings import Settings
from fogward_agent.doctor.checks import CheckResult
from fogward_agent.notify.endpoints import read_endpoints
from fogward_agent.notify.trial import try_endpoints


def notifications(settings: Settings) -> CheckResult:
    if not (endpoints := read_endpoints(settings)):
        return CheckResult("warning", "notify is not set, so nobody will be told of an alert")
    results = asyncio.run(try_endpoints(endpoints, probe=True))
    if failures := [f"{each}: {result.cause}" for each, result in results if result.cause]:
        return CheckResult("failed", "; ".join(failures))
    states = (f"{each} {'answers' if result.reached else 'is valid'}" for each, result in results)
    return CheckResult("ok", f"{', '.join(states)}. `fogward notify --test` sends a message")
