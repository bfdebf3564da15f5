"""`fogward expect`: narrow exceptions, each for one device and one kind of finding."""

from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import HOST_HELP, parse_duration, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import (
    destination_in_words,
    host_in_words,
    print_exceptions,
    print_released,
)
from fogward_cli.output.text import say
from fogward_core.base.kinds import Kind
from fogward_core.base.text import duration
from fogward_core.errors import InputError


@operator_command
def expect(
    targets: Targets,
    device: Annotated[
        str | None,
        typer.Argument(metavar="DEVICE", callback=require_utf8, help=HOST_HELP),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Argument(metavar="KIND", callback=require_utf8, help=f"One of {', '.join(Kind)}."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DESTINATION",
            callback=require_utf8,
            help="An address, a network, a whole domain or a local device. By default any.",
        ),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Such as 15m or 7d. By default for good."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="End that exception.")] = False,
) -> None:
    """Excuse one kind of finding for one device. Alone, list the exceptions.

    What it excuses is lifted at once. Other devices, kinds and destinations are judged as before.

    Example: fogward expect 192.168.1.20 beacon --to example.com

    Example: fogward expect 192.168.1.5 scan --to 192.168.1.0/24 --for 2h

    Example: fogward expect camera upload --to nas

    Example: fogward expect --remove 192.168.1.20 beacon --to example.com
    """
    from fogward_proto.v1 import control_pb2 as wire

    if device is None and to is None and length is None and not remove:
        targets.call("Expectations", _show_list)
        return
    if device is None or kind is None:
        raise InputError("name a device and a kind, as in `fogward expect 192.168.1.20 beacon`")
    if remove and length is not None:
        raise InputError("--remove takes no --for")
    seconds = None if length is None else parse_duration(length)
    request = wire.ExpectRequest(
        device=device, kind=kind, destination=to, seconds=seconds, fleet=targets.fleet
    )
    if remove:
        targets.call("RemoveExpectation", _show_removed, request)
    else:
        targets.call("Expect", partial(_show_added, to), request, needs_firewall=True)


def _show_list(answer: Answer) -> None:
    print_exceptions(answer["exceptions"])
    if not answer["exceptions"]:
        say("There are no exceptions.")


def _show_added(given: str | None, answer: Answer) -> None:
    (added,) = answer["exceptions"]
    length = duration(added["seconds_left"]) if added["seconds_left"] else "good"
    say(f"{_describe(added)} is excused for {length}.")
    if given and given.lower().rstrip(".").endswith(f".{added['destination']}"):
        say(f"Findings name whole domains, so this covers every name in {added['destination']}.")
    if not added["mac"]:
        say("No MAC is known for it, so this holds for whichever host has that address.")
    elif added["host"] == added["mac"]:
        say("No address is known for that MAC yet. If the device is at work, check the MAC.")
    print_released(answer)


def _show_removed(answer: Answer) -> None:
    for each in answer["exceptions"]:
        say(f"{_describe(each)} is no longer excused.")


def _describe(exception: Answer) -> str:
    device, destination = host_in_words(exception), destination_in_words(exception, "anywhere")
    return f"The kind {exception['kind']}, from {device} to {destination},"
