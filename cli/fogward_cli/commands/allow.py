"""`fogward allow`: the networks that are exempt from sanctions."""

from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import parse_duration, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import print_released, time_left
from fogward_cli.output.text import print_table, say, span
from fogward_core.errors import InputError


@operator_command
def allow(
    targets: Targets,
    network: Annotated[
        str | None,
        typer.Argument(metavar="CIDR", callback=require_utf8, help="A network or an address."),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Such as 15m or 7d. By default for good."),
    ] = None,
    note: Annotated[
        str, typer.Option(metavar="TEXT", callback=require_utf8, help="Kept with the entry.")
    ] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Take CIDR off the list.")] = False,
) -> None:
    """Exempt a network from sanctions, at once. Alone, show the allowlist.

    Example: fogward allow 192.168.1.32/28 --for 2h --note "security audit"

    Example: fogward allow --remove 192.168.1.32/28
    """
    from fogward_proto.v1 import control_pb2 as wire

    has_terms = length is not None or note
    if network is None:
        if has_terms or remove:
            raise InputError("name a network, as in `fogward allow 192.168.1.0/24`")
        targets.call("Allowlist", _show_allowlist)
    elif remove:
        if has_terms:
            raise InputError("--remove takes neither --for nor --note")
        view = partial(_show_change, f"{network} is off the allowlist.")
        targets.call("Disallow", view, wire.DisallowRequest(network=network), needs_firewall=True)
    else:
        seconds = None if length is None else parse_duration(length)
        sentence = f"{network} is allowed for {span(seconds) if seconds else 'good'}."
        request = wire.AllowRequest(network=network, seconds=seconds, note=note)
        targets.call("Allow", partial(_show_change, sentence), request, needs_firewall=True)


def _show_allowlist(answer: Answer) -> None:
    rows = [(each["network"], time_left(each), each["note"]) for each in answer["allowed"]]
    print_table(("Network", "Left", "Note"), rows)
    if not rows:
        say("The allowlist is empty. `fogward doctor` lists what is protected without it.")


def _show_change(sentence: str, answer: Answer) -> None:
    say(sentence)
    print_released(answer)
