"""Runs every check, and lists what the agent would never block."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fogward_agent.blocklists.locations import list_locations
from fogward_agent.config.settings import Settings
from fogward_agent.control.client import LocalAgent, NoAnswer, NotRunning, ask
from fogward_agent.doctor import checks, host
from fogward_agent.doctor.blocklists import blocklist
from fogward_agent.doctor.broker import broker
from fogward_agent.doctor.checks import CheckResult
from fogward_agent.doctor.notifications import notifications
from fogward_agent.doctor.state_files import state_files
from fogward_agent.site.survey import survey
from fogward_agent.store.mode import overriding_mode
from fogward_core.detectors.registry import DEEP_NAMES
from fogward_core.devices.site import NEVER_A_HOST, Protection
from fogward_core.errors import InputError

_AGENT_TIMEOUT = 3.0


def diagnose(settings: Settings, config: Path | None = None) -> dict[str, Any]:
    """Checks this host for an agent with these settings, and returns what `--json` prints."""
    agent, problems, allowed = asyncio.run(_ask_agent(settings))
    override = overriding_mode(settings.state_dir)
    logs = *settings.follow, *settings.follow_alerts
    plan: list[tuple[str, Callable[[], CheckResult]]] = [
        ("agent", lambda: agent or CheckResult("ok", "not running, so its allowlist is not shown")),
        ("firewall", partial(checks.firewall, settings, "enforce" in (settings.mode, override))),
        ("conntrack", partial(checks.conntrack, settings)),
        ("accounting", partial(checks.accounting, settings)),
        ("forgeries", partial(checks.forged_sources, settings)),
        ("names", partial(checks.names, settings)),
        ("forwarding", partial(host.forwarding, settings)),
        ("memory", host.memory_cap),
        ("clock", checks.clock),
        ("state", partial(checks.state_folder, settings.state_dir)),
        ("keys", partial(checks.keys, settings)),
        ("secrets", partial(checks.secrets, settings, config)),
        ("prior", partial(checks.prior, settings)),
        ("broker", partial(broker, settings)),
        ("notify", partial(notifications, settings)),
        *(("follow", partial(checks.followed, path)) for path in logs),
    ]
    for each in list_locations(settings.blocklists):
        plan.append(("blocklist", partial(blocklist, each, settings.state_dir)))
    if settings.model or settings.detector in DEEP_NAMES:
        plan.append(("model", partial(checks.model, settings)))
    if settings.privacy_epsilon:
        plan.append(("privacy", partial(checks.privacy, settings)))
    if agent is None:
        plan.append(("ports", partial(checks.ports, settings)))
    results = [{"check": name, **_run(check)._asdict()} for name, check in plan]
    files = state_files(settings.state_dir, with_set_aside=agent is None)
    results += [{"check": "files", **each._asdict()} for each in files]
    told = {each["detail"] for each in results}
    further = (CheckResult("failed", each) for each in problems if each not in told)
    results += [{"check": "problem", **each._asdict()} for each in further]
    site = asyncio.run(survey(settings))
    return {
        "ok": all(each["result"] != "failed" for each in results),
        "checks": results,
        "local": site.local,
        "never_blocked": [each._asdict() for each in (*site.protections, *allowed, *NEVER_A_HOST)],
        "lifelines": [each._asdict() for each in site.lifelines],
    }


def _run(check: Callable[[], CheckResult]) -> CheckResult:
    try:
        return check()
    except InputError as error:
        return CheckResult("failed", str(error))


async def _ask_agent(settings: Settings) -> tuple[CheckResult | None, list[str], list[Protection]]:
    """Returns the agent's result, problems and allowlist. The result is None if none runs."""
    agent = LocalAgent(settings.state_dir)
    try:
        status = await ask(agent, "Status", timeout_seconds=_AGENT_TIMEOUT)
        listed = await ask(agent, "Allowlist", timeout_seconds=_AGENT_TIMEOUT)
    except NotRunning:
        return None, [], []
    except NoAnswer as error:
        return CheckResult("failed", str(error)), [], []
    allowed = [
        Protection(each["network"], f"on the allowlist: {each['note']}".removesuffix(": "))
        for each in listed["allowed"]
    ]
    node, problems = status["node"], [each["text"] for each in status["problems"]]
    if problem := status["firewall_problem"]:
        return CheckResult("failed", f"{node} has a firewall problem: {problem}"), problems, allowed
    return CheckResult("ok", f"{node} is running in {status['mode']} mode"), problems, allowed
