"""`fogward indicators`: the destinations that operators have confirmed for the whole fleet."""

from datetime import datetime
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import require_utf8
from fogward_cli.control.targets import SigningTargets, operator_command
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration, with_name
from fogward_core.errors import InputError


@operator_command
def indicators(
    targets: SigningTargets,
    withdraw: Annotated[
        str | None,
        typer.Option(
            metavar="DESTINATION",
            callback=require_utf8,
            help="Take an address or a domain back from the whole fleet. Needs --keys.",
        ),
    ] = None,
) -> None:
    """List the fleet's confirmed addresses and domains, and the devices here that called them.

    They come from fogward confirm with an operator's --keys.

    Example: fogward indicators

    Example: fogward indicators --withdraw 203.0.113.9 --keys keys/operator
    """
    from fogward_proto.v1 import control_pb2 as wire

    if withdraw is None:
        targets.call("Indicators", _show)
        return
    if not withdraw:
        raise InputError("--withdraw needs an address or a domain")
    if targets.fleet:
        raise InputError("gossip carries a withdrawal to all: use --node instead of --fleet")
    if not (targets.keys or targets.node):
        raise InputError("--withdraw needs --keys, an operator's folder from `fogward init`")
    request = wire.HeldIndicatorsRequest(indicator=withdraw)
    targets.call("HeldIndicators", lambda answer: say(answer["summary"]), request, signs=True)


def _show(answer: Answer) -> None:
    listed = answer["indicators"]
    rows = [
        (each["destination"], each["kind"], each["operator"], duration(each["seconds_left"]))
        for each in listed
    ]
    print_table(("Destination", "Finding", "Signed by", "Ends in"), rows)
    if not listed:
        say("No indicator is in force. `fogward confirm` with an operator's --keys makes them.")
    for each in listed:
        for caller in each["callers"]:
            who, when = (
                with_name(caller["host"], caller["name"]),
                datetime.fromtimestamp(caller["last_seen"]),
            )
            say(f"{who} has called {each['destination']}, last at {when:%Y-%m-%d %H:%M}.")
