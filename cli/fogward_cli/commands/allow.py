"""`fogward allow`: the networks and devices that are exempt from sanctions."""

from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import parse_duration, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import host_in_words, print_released, time_left
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration, short_name
from fogward_core.errors import InputError


@operator_command
def allow(
    targets: Targets,
    network: Annotated[
        str | None,
        typer.Argument(
            metavar="CIDR|DEVICE",
            callback=require_utf8,
            help="A network, an address, a MAC or a device's name.",
        ),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Such as 15m or 7d. By default for good."),
    ] = None,
    note: Annotated[
        str, typer.Option(metavar="TEXT", callback=require_utf8, help="Kept with the entry.")
    ] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Take it off the list.")] = False,
) -> None:
    """Exempt a network or a device from sanctions, at once. Alone, show the allowlist.

    A device that is given by its name or its MAC stays exempt when its address changes.

    Example: fogward allow nas

    Example: fogward allow 192.168.1.32/28 --for 2h --note "security audit"

    Example: fogward allow --remove 192.168.1.32/28
    """
    from fogward_proto.v1 import control_pb2 as wire

    has_terms = length is not None or note
    if network is None:
        if has_terms or remove:
            raise InputError("name a network or a device, as in `fogward allow 192.168.1.0/24`")
        targets.call("Allowlist", _show_allowlist)
    elif remove:
        if has_terms:
            raise InputError("--remove takes neither --for nor --note")
        view = partial(_show_change, network, "is off the allowlist")
        targets.call("Disallow", view, wire.DisallowRequest(network=network), needs_firewall=True)
    else:
        seconds = None if length is None else parse_duration(length)
        view = partial(_show_added, network, duration(seconds) if seconds else "good")
        request = wire.AllowRequest(network=network, seconds=seconds, note=note)
        targets.call("Allow", view, request, needs_firewall=True)


def _show_allowlist(answer: Answer) -> None:
    rows = [
        (each["network"], _address(each), short_name(each["name"]), time_left(each), each["note"])
        for each in answer["allowed"]
    ]
    first = "Network or MAC" if any(each["mac"] for each in answer["allowed"]) else "Network"
    print_table((first, "Address now", "Name", "Left", "Note"), rows, has_names=True)
    if not rows:
        say("The allowlist is empty. `fogward doctor` lists what is protected without it.")


def _address(entry: Answer) -> str:
    return entry["host"] if entry["mac"] not in (None, entry["host"]) else ""


def _show_added(given: str, length: str, answer: Answer) -> None:
    _show_change(given, f"is allowed for {length}", answer)
    entry = answer["allowed"]
    if entry and entry["mac"] and not _address(entry):
        say("No address is known for that MAC yet. If the device is at work, check the MAC.")
    elif entry and entry["name"] and not entry["mac"]:
        say("This goes by the address, and holds for whichever host has it.")
    for remark in answer["remarks"]:
        say(remark)
    print_released(answer)


def _show_change(given: str, outcome: str, answer: Answer) -> None:
    entry = answer["allowed"]  # an earlier version gives none
    say(f"{host_in_words(entry) if entry and entry['host'] else given} {outcome}.")
