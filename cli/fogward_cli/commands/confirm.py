"""`fogward confirm`: the operator's word that a finding is an attack."""

import shlex
from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.commands.label import show_confirmed, show_learned
from fogward_cli.control.options import HOST_HELP, require_utf8
from fogward_cli.control.targets import SigningTargets, operator_command
from fogward_cli.output.text import say
from fogward_core.base.host_text import looks_like_address, read_mac
from fogward_core.base.kinds import ABOUT_NAMES, Kind
from fogward_core.base.text import escape_unprintable
from fogward_core.errors import InputError


@operator_command
def confirm(
    targets: SigningTargets,
    device: Annotated[str, typer.Argument(metavar="DEVICE", callback=require_utf8, help=HOST_HELP)],
    kind: Annotated[
        str | None,
        typer.Argument(
            metavar="KIND",
            callback=require_utf8,
            help=f"One of {', '.join(Kind)}. By default each of its alerts.",
        ),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DESTINATION",
            callback=require_utf8,
            help="An address, a network or a whole domain. By default any.",
        ),
    ] = None,
) -> None:
    """Say that a device's open alert or note is an attack. It blocks nothing by itself.

    The model learns the flows that the finding rests on, for every host, and with an operator's
    --keys the fleet does too. The device's other flows are left alone.

    Example: fogward confirm 192.168.1.66

    Example: fogward confirm 192.168.1.66 beacon --to 203.0.113.9
    """
    from fogward_proto.v1 import control_pb2 as wire

    if targets.fleet and looks_like_address(device) and not read_mac(device):
        raise InputError(
            "an address may be another device's at each site: give its name or its MAC, "
            "or use --node instead of --fleet"
        )
    request = wire.ConfirmRequest(device=device, kind=kind, destination=to)
    targets.call("Confirm", partial(_show, targets.same_agent), request, signs=True)


def _show(options: list[str], answer: Answer) -> None:
    show_confirmed(answer)
    if answer["learned"] or answer["repeated"] or answer["hampered"]:
        show_learned(answer, "attack")
    elif all(each["kind"] in ABOUT_NAMES for each in answer["confirmed"]):
        say("That rests on look-ups and not on flows, so the model has nothing to learn.")
    else:
        say("The node no longer remembers its flows, so the model has learned nothing.")
    first = answer["confirmed"][0]
    command = "fogward", "block", first["mac"] or first["host"], "--for", "1d", *options
    print()
    say("This order blocks nothing. To cut the device off:")
    print(f"  {escape_unprintable(shlex.join(command))}")
