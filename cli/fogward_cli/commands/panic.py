"""`fogward panic`: stop dropping packets, now."""

import json

import typer

from fogward_cli.control.options import Config, Fleet, Keys, Node, Peers, StateDir
from fogward_cli.options import AsJson


def panic(
    context: typer.Context,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Remove Fogward's firewall rules and switch to observe, agent or no agent.

    On another node it only sets the mode, which takes a live agent.

    Example: sudo fogward panic
    """
    from fogward_agent.config.lookup import find_state_dir
    from fogward_agent.control import panic as steps
    from fogward_cli.control import calls, views
    from fogward_cli.control.discovery import Targets
    from fogward_cli.output import text
    from fogward_proto.v1 import control_pb2 as wire

    targets = Targets.of(context.params)
    if targets.node or targets.fleet:
        calls.command(context.params, "SetMode", views.mode, wire.ModeRequest(mode="observe"))
        return
    taken = steps.panic(lambda: find_state_dir(state_dir, config))
    ok = all(each.ok for each in taken)
    if as_json:
        print(json.dumps({"ok": ok, "steps": [each._asdict() for each in taken]}))
    else:
        rows = [(each.step, "ok" if each.ok else "FAILED", each.detail) for each in taken]
        text.print_table(("Step", "Result", "Detail"), rows)
    if not ok:
        raise typer.Exit(calls.FAILED)
