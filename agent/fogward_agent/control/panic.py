"""Stops all enforcement on this host, whether its agent is well, hung or dead.

This runs in the process of `fogward panic`, so it is no handler.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fogward_agent.control import Answer
from fogward_agent.control.client import LocalAgent, NoAnswer, NotRunning, ask
from fogward_agent.firewall.nft import remove_table
from fogward_agent.firewall.ownership import is_taken
from fogward_agent.store.mode import ModeFile, overriding_mode
from fogward_core.errors import InputError
from fogward_proto.runtime.state_folder import why_unwritable
from fogward_proto.v1 import control_pb2 as wire

AGENT_TIMEOUT = 2.0


class PanicStep(NamedTuple):
    """The result of one step: saving the mode, removing the rules or telling the agent."""

    step: str
    ok: bool
    detail: str


def stop_enforcing(find_state_dir: Callable[[], Path]) -> list[PanicStep]:
    """Tries every step. The mode comes first, or a live agent would put its rules back."""
    try:
        state_dir = find_state_dir()
    except InputError as error:
        mode = PanicStep("mode", False, f"{error}; name the folder with --state-dir")
        return [mode, _remove_rules()]
    mode = _save_mode(state_dir)
    return [mode, _remove_rules(), _tell_agent(state_dir, overriding_mode(state_dir) == "observe")]


def _save_mode(state_dir: Path) -> PanicStep:
    file = ModeFile(state_dir)
    try:
        file.write_override("observe")
    except OSError as error:
        cause = why_unwritable(state_dir) or error.strerror
        if (held := file.until_reboot()) and held.override == "observe":
            advice = "Before one, mend that and run this again, or disable the service"
            return PanicStep("mode", False, f"observe, but only until a reboot: {cause}. {advice}")
        if isinstance(error, FileNotFoundError):
            problem = f"there is no {state_dir}; name the agent's folder with --state-dir"
        elif isinstance(error, PermissionError):
            problem = f"no permission to write in {state_dir}; use sudo"
        else:
            problem = f"{cause}. Stop the agent, or mend that and run this again"
        return PanicStep("mode", False, f"an agent may enforce again: {problem}")
    return PanicStep("mode", True, "observe, until `fogward mode enforce`")


def _remove_rules() -> PanicStep:
    try:
        detail = "rules removed" if remove_table() else "there were no rules"
        return PanicStep("firewall", True, detail)
    except InputError as error:
        return PanicStep("firewall", False, str(error))


def _tell_agent(state_dir: Path, mode_is_saved: bool) -> PanicStep:
    try:
        answer = asyncio.run(_observe(LocalAgent(state_dir)))
    except NotRunning:
        if is_taken():
            problem = "one with another folder will put its rules back; name it with --state-dir"
            return PanicStep("agent", False, problem)
        return PanicStep("agent", True, f"none is running with state in {state_dir}")
    except NoAnswer as error:
        if mode_is_saved:
            detail = "no answer; it reads the mode before it next writes a rule"
            return PanicStep("agent", True, detail)
        return PanicStep("agent", False, f"stop it, or it may put its rules back: {error}")
    except InputError as error:
        return PanicStep("agent", False, str(error))
    problem = answer["firewall_problem"]
    return PanicStep("agent", not problem, problem or f"{answer['node']} now observes")


async def _observe(agent: LocalAgent) -> Answer:
    try:
        request = wire.ModeRequest(mode="observe")
        return await ask(agent, "SetMode", request, AGENT_TIMEOUT, via="fogward panic")
    except InputError:  # it may have obeyed and failed to save, which the first step has said
        status = await ask(agent, "Status", timeout_seconds=AGENT_TIMEOUT)
        if status["mode"] != "observe":
            raise
        return status
