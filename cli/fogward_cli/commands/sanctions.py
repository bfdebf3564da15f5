"""`fogward sanctions`, `block` and `release`: the sanctions in force, and changing them by hand."""

from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.commands.label import show_learned
from fogward_cli.commands.mode import OBSERVING
from fogward_cli.control.options import HOST_HELP, parse_duration, require_utf8
from fogward_cli.control.targets import SigningTargets, Targets, operator_command
from fogward_cli.output.findings import (
    HOST_HEADS,
    effect_and_reason,
    host_in_words,
    print_exceptions,
    print_excuses,
    print_released,
    sanction_cells,
)
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration

_HELP = f"{HOST_HELP} Or a network, or a domain."
Host = Annotated[str, typer.Argument(metavar="HOST", callback=require_utf8, help=_HELP)]


@operator_command
def sanctions(targets: Targets) -> None:
    """List the sanctions in force, with time left and packets dropped.

    Example: fogward sanctions --node barn@10.0.0.2:7470 --keys keys/operator
    """
    targets.call("Sanctions", partial(_show_sanctions, targets))


def _show_sanctions(targets: Targets, answer: Answer) -> None:
    rows = [_sanction_row(each) for each in answer["sanctions"]]
    heads = *HOST_HEADS, "Action", "Left", "Dropped", "Kind", "Effect and reason"
    print_table(heads, rows, has_names=True)
    if not rows:
        say("No host is under a sanction.")
    if blocked := answer["blocked"]:
        print()
        cells = [(e["destination"], duration(e["seconds_left"]), e["reason"]) for e in blocked]
        print_table(("Blocked network or domain", "Left", "Reason"), cells)
    if (rows or blocked) and answer["mode"] == "observe":
        say(OBSERVING)
    if problem := answer["firewall_problem"]:
        say(f"The firewall has a problem: {problem}")
    print_excuses(answer["sanctions"], targets.same_agent)


def _sanction_row(sanction: Answer) -> tuple[str | int, ...]:
    progress = duration(sanction["seconds_left"]), sanction["packets_dropped"]
    return *sanction_cells(sanction), *progress, sanction["kind"] or "", effect_and_reason(sanction)


@operator_command
def block(
    targets: Targets,
    host: Host,
    length: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 90s, 15m or 7d; 30d at most.")
    ] = "1h",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", callback=require_utf8, help="Kept with the sanction.")
    ] = "",
) -> None:
    """Block a host, a network or a domain for a while, in both directions.

    Protected and allowed hosts are refused, and stay reachable inside a blocked network. A domain
    covers its subdomains.

    Example: fogward block 192.168.1.66 --for 12h --reason "awaiting new firmware"

    Example: fogward block "porch camera"

    Example: fogward block 203.0.113.0/24 --for 7d

    Example: fogward block tracker.example.com
    """
    from fogward_proto.v1 import control_pb2 as wire

    seconds = parse_duration(length)
    request = wire.BlockRequest(host=host, seconds=seconds, reason=reason, fleet=targets.fleet)
    targets.call("Block", _show_blocked, request, needs_firewall=True)


def _show_blocked(answer: Answer) -> None:
    rows = [
        (*sanction_cells(each), duration(each["seconds"]), each["reason"])
        for each in answer["events"]
    ]
    print_table((*HOST_HEADS, "Action", "For", "Reason"), rows, has_names=True)
    if not rows:
        say(answer["summary"])
    if mac := answer["shared_mac"]:
        say(f"Other addresses use its MAC, and go on. `fogward block {mac}` stops them all.")
    if answer["mode"] == "observe":
        say(OBSERVING)


@operator_command
def release(
    targets: SigningTargets,
    host: Host,
    false_positive: Annotated[
        bool, typer.Option("--false-positive", help="Also excuse what it did, for this host alone.")
    ] = False,
) -> None:
    """Lift a host's sanction and forget the evidence, or lift the block of a network or a domain.

    New evidence can sanction it again. --false-positive prevents that with narrow exceptions, like
    those of fogward expect.

    If the kind was learned, the model was wrong, so --false-positive also teaches it. With an
    operator's --keys, the whole fleet learns that.

    Example: fogward release 192.168.1.66

    Example: fogward release 192.168.1.66 --false-positive --keys keys/operator
    """
    from fogward_proto.v1 import control_pb2 as wire

    if false_positive:
        request = wire.FalsePositiveRequest(host=host, fleet=targets.fleet)
        targets.call(
            "ReleaseFalsePositive", _show_false_positive, request, needs_firewall=True, signs=True
        )
    else:
        targets.call("Release", _show_released, wire.HostRequest(host=host), needs_firewall=True)


def _show_released(answer: Answer) -> None:
    print_released(answer)
    if not answer["events"]:
        say(answer["summary"])


def _show_false_positive(answer: Answer) -> None:
    print_released(answer)
    if not answer["events"]:
        host = host_in_words(answer) if answer["host"] else "It"  # an earlier version gives none
        say(f"{host} was under no sanction. Any evidence against it is forgotten.")
    if exceptions := answer["exceptions"]:
        say("These exceptions now excuse it, and no other host:")
        print_exceptions(exceptions)
    if answer["learned"] or answer["repeated"] or answer["hampered"]:
        show_learned(answer, "benign")
    elif exceptions:
        say("The model was taught nothing.")
    else:
        say(
            "Nothing was excused or learned, as the node holds no finding about it. The same "
            "behaviour can be sanctioned again; `fogward expect` prevents that."
        )
