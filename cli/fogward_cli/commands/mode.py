"""`fogward mode`: whether sanctions drop packets."""

from typing import Annotated, Literal

import typer

from fogward_agent.control import Answer
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import say

OBSERVING = "The mode is observe, so nothing is dropped. `fogward mode enforce` changes that."


@operator_command
def mode(
    targets: Targets,
    new: Annotated[
        Literal["observe", "enforce"] | None,
        typer.Argument(metavar="MODE", help="observe or enforce."),
    ] = None,
) -> None:
    """Show or set whether sanctions drop packets.

    The choice outlasts restarts, until the agent's setting mode next changes.

    Example: fogward mode enforce
    """
    if new:
        set_mode(targets, new)
    else:
        targets.call("Status", _show_mode)


def set_mode(targets: Targets, new: str) -> None:
    from fogward_proto.v1 import control_pb2 as wire

    targets.call("SetMode", _show_mode, wire.ModeRequest(mode=new), needs_firewall=True)


def _show_mode(answer: Answer) -> None:
    is_enforcing = answer["mode"] == "enforce"
    effect = "are applied" if is_enforcing else "are reported, and nothing is dropped"
    say(f"The mode is {answer['mode']}: sanctions {effect}.")
