"""`fogward undo`: taking an order back."""

from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import say
from fogward_core.base.text import duration, with_name
from fogward_core.errors import InputError


@operator_command
def undo(
    targets: Targets,
    order: Annotated[
        int | None,
        typer.Argument(
            metavar="ORDER",
            min=1,
            max=2**63,
            help="Its number in fogward history. By default the latest that can be undone.",
        ),
    ] = None,
) -> None:
    """Take back an order that was given since the agent started.

    Example: fogward undo

    Example: fogward undo 482915703
    """
    from fogward_proto.v1 import control_pb2 as wire

    if targets.fleet:
        raise InputError("each node has its own orders: use --node instead of --fleet")
    targets.call("Undo", _show_undone, wire.UndoRequest(order=order or 0), needs_firewall=True)


def _show_undone(answer: Answer) -> None:
    say(answer["summary"])
    for each in answer["events"]:
        host = with_name(each["host"], each["name"])
        if each["event"] == "sanction":
            say(f"{host} has its sanction back for {duration(each['seconds'])}: {each['effect']}.")
        else:
            say(f"{host} is released.")
