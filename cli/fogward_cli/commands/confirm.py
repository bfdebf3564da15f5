"""`fogward confirm`: the operator's word that a finding is an attack."""

import shlex
from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.commands.label import show_confirmed, show_indicators, show_learned
from fogward_cli.control.options import HOST_HELP, parse_duration, require_utf8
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
    length: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="DURATION", help="How long its indicators last. By default 30d."
        ),
    ] = None,
) -> None:
    """Say that a device's open alert or note is an attack.

    The model learns the flows that the finding rests on, for every host, and with an operator's
    --keys the fleet does too. The device's other flows are left alone.

    With --keys, the controller's public address or domain also becomes an indicator, and every node
    drops calls to it. The device itself is not blocked.

    Example: fogward confirm 192.168.1.66

    Example: fogward confirm 192.168.1.66 beacon --to 203.0.113.9 --keys keys/operator
    """
    from fogward_core.federation.gossip.indicators import MAX_LIFETIME
    from fogward_proto.v1 import control_pb2 as wire

    if targets.fleet and looks_like_address(device) and not read_mac(device):
        raise InputError(
            "an address may be another device's at each site: give its name or its MAC, "
            "or use --node instead of --fleet"
        )
    lifetime = None if length is None else parse_duration(length)
    if lifetime is not None and not 1 <= lifetime <= MAX_LIFETIME:
        raise InputError("an indicator lasts from 1s to 365d")
    if lifetime and not (targets.keys or targets.node or targets.fleet):
        raise InputError("--for is for indicators, which need an operator's folder as --keys")
    request = wire.ConfirmRequest(device=device, kind=kind, destination=to)
    targets.call("Confirm", partial(_show, targets), request, signs=True, lifetime=lifetime)


def _show(targets: SigningTargets, answer: Answer) -> None:
    show_confirmed(answer)
    if answer["learned"] or answer["repeated"] or answer["hampered"]:
        show_learned(answer, "attack")
    elif all(each["kind"] in ABOUT_NAMES for each in answer["confirmed"]):
        say("That rests on look-ups and not on flows, so the model has nothing to learn.")
    else:
        say("The node no longer remembers its flows, so the model has learned nothing.")
    show_indicators(answer)
    if not answer["proposed"] and (targets.keys or targets.node or targets.fleet):
        say(
            "No indicator comes of it. That takes a node with keys, and a finding that blames its "
            "destination, as a beacon does and a scan does not."
        )
    first, options = answer["confirmed"][0], targets.same_agent
    command = "fogward", "block", first["mac"] or first["host"], "--for", "1d", *options
    print()
    blocks = "does not block the device" if answer["sharing"] else "blocks nothing"
    say(f"This order {blocks}. To cut the device off:")
    print(f"  {escape_unprintable(shlex.join(command))}")
