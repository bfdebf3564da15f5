"""`fogward status`, `sanctions`, `explain` and `peers`: what an agent is doing."""

from typing import Annotated

import typer

from fogward_cli.control.options import Config, Fleet, Keys, Node, Peers, StateDir, require_utf8
from fogward_cli.options import AsJson


def status(
    context: typer.Context,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Show the mode, the firewall's health, each source's counts, and the latest alerts.

    Example: fogward status --fleet --keys keys/operator
    """
    from fogward_cli.control import calls
    from fogward_cli.control import status_views as views

    calls.command(context.params, "Status", views.status, show_fleet=views.fleet_status)


def sanctions(
    context: typer.Context,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """List the sanctions in force, with time left and packets dropped.

    Example: fogward sanctions --node barn@10.0.0.2:7470 --keys keys/operator
    """
    from fogward_cli.control import calls, views

    calls.command(context.params, "Sanctions", views.sanctions)


def explain(
    context: typer.Context,
    host: Annotated[
        str, typer.Argument(metavar="HOST", callback=require_utf8, help="An address or a MAC.")
    ],
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Say what the agent holds against a host, and why.

    Example: fogward explain 192.168.1.66
    """
    from fogward_cli.control import calls
    from fogward_cli.control.explanation_view import explanation
    from fogward_proto.v1 import control_pb2 as wire

    question = wire.HostRequest(host=host)
    calls.command(context.params, "Explain", explanation, question=question)


def peers(
    context: typer.Context,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """List the node's peers: whether each is alive, how far it is trusted, and why.

    Example: fogward peers --json
    """
    from fogward_cli.control import calls, views

    calls.command(context.params, "Peers", views.peers)
