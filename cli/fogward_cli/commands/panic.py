"""`fogward panic`: stop dropping packets, now."""

import json

import typer

from fogward_cli.commands.mode import set_mode
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.exit_codes import FAILED
from fogward_cli.output.text import print_table, say


@operator_command
def panic(targets: Targets) -> None:
    """Remove Fogward's firewall rules and switch to observe, agent or no agent.

    That lifts every sanction and lock, until `fogward mode enforce`.

    On another node it only sets the mode, which takes a live agent.

    Example: sudo fogward panic
    """
    from fogward_agent.config.lookup import find_state_dir
    from fogward_agent.control.panic import stop_enforcing

    targets.check()
    if targets.node or targets.fleet:
        set_mode(targets, "observe")
        return
    steps = stop_enforcing(lambda: find_state_dir(targets.state_dir, targets.config))
    ok = all(each.ok for each in steps)
    if targets.as_json:
        print(json.dumps({"ok": ok, "steps": [each._asdict() for each in steps]}))
    else:
        rows = [(each.step, "ok" if each.ok else "FAILED", each.detail) for each in steps]
        print_table(("Step", "Result", "Detail"), rows)
        if ok:
            say("Sanctions and locks are lifted, and only report until the mode is enforce again.")
    if not ok:
        raise typer.Exit(FAILED)
