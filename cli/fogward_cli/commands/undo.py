"""`fogward undo`: taking an order back."""

import shlex
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.targets import SigningTargets, operator_command
from fogward_cli.output.text import say
from fogward_core.base.text import duration, escape_unprintable, with_name
from fogward_core.errors import InputError


@operator_command
def undo(
    targets: SigningTargets,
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

    With an operator's --keys, undoing a confirmation withdraws its indicators from the fleet.

    Example: fogward undo

    Example: fogward undo 482915703
    """
    from fogward_proto.v1 import control_pb2 as wire

    if targets.fleet:
        raise InputError("each node has its own orders: use --node instead of --fleet")
    request = wire.UndoRequest(order=order or 0)
    targets.call("Undo", _show_undone, request, needs_firewall=True, signs=True)


def _show_undone(answer: Answer) -> None:
    say(answer["summary"])
    if answer["sharing"]:
        say(answer["sharing"])
    elif answer["indicators"]:
        say("The fleet keeps its indicators. To withdraw them, with an operator's folder:")
        for each in map(escape_unprintable, map(shlex.quote, answer["indicators"])):
            print(f"  fogward indicators --withdraw {each} --keys DIR")
    for each in answer["events"]:
        host = with_name(each["host"], each["name"])
        if each["event"] == "sanction":
            say(f"{host} has its sanction back for {duration(each['seconds'])}: {each['effect']}.")
        else:
            say(f"{host} is released.")
