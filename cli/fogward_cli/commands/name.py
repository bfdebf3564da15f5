"""`fogward name`: the name under which a device is shown."""

from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import say


@operator_command
def name(
    targets: Targets,
    device: Annotated[
        str,
        typer.Argument(
            metavar="DEVICE", callback=require_utf8, help="An address, a MAC or a name."
        ),
    ],
    text: Annotated[
        str,
        typer.Argument(
            metavar="TEXT", callback=require_utf8, help='Its new name; "" removes the name.'
        ),
    ],
) -> None:
    """Give a device a name, which wins over the one that it gives itself.

    Example: fogward name 192.168.1.23 "Front door camera"
    """
    from fogward_proto.v1 import control_pb2 as wire

    request = wire.NameRequest(device=device, text=text, fleet=targets.fleet)
    targets.call("Name", _show, request)


def _show(answer: Answer) -> None:
    say(answer["summary"])
