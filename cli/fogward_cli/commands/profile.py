"""`fogward profile`: what a device may open under a lock, and what lies outside that."""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_agent.notify.expect_command import allow_command, can_be_allowed
from fogward_cli.control.options import HOST_HELP, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import host_in_words, local_time
from fogward_cli.output.locks import lock_in_words, print_command, print_order
from fogward_cli.output.text import print_table, say, warn
from fogward_core.base.ip_protocols import PORT_PROTOCOLS, service_name
from fogward_core.base.text import escape_unprintable, with_name
from fogward_core.errors import InputError
from fogward_core.locks.permits import Permit, PortRange

MAX_REFUSALS_SHOWN = 20


def _destination(help_text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="DESTINATION", callback=require_utf8, help=help_text
    )
    return option


@operator_command
def profile(
    targets: Targets,
    device: Annotated[str, typer.Argument(metavar="DEVICE", callback=require_utf8, help=HOST_HELP)],
    add: Annotated[
        str | None, _destination("Allow a name, an address, a network or a local device.")
    ] = None,
    remove: Annotated[str | None, _destination("Take that out, and do not learn it again.")] = None,
    port: Annotated[
        str | None,
        typer.Option(metavar="N[/tcp|udp]", help="Only this port. By default every service."),
    ] = None,
    mud: Annotated[bool, typer.Option("--mud", help="Print it as a MUD file (RFC 8520).")] = False,
) -> None:
    """Show or change what a device may open when it is locked.

    It also lists what its lock has refused in the last week, or what a lock would have.

    Example: fogward profile camera

    Example: fogward profile camera --add updates.example.com --port 443/tcp

    Example: fogward profile camera --remove 203.0.113.7

    Example: fogward profile camera --mud > camera.json
    """
    from fogward_proto.v1 import control_pb2 as wire

    if (add is not None) + (remove is not None) + mud > 1 or (mud and targets.as_json):
        raise InputError("--add, --remove and --mud exclude each other, and --mud takes no --json")
    if (destination := remove if add is None else add) is not None:
        protocol, number = (None, None) if port is None else parse_port(port)
        request = wire.ProfileRequest(
            device=device, destination=destination, protocol=protocol, port=number
        )
        method = "RemoveFromProfile" if add is None else "AddToProfile"
        targets.call(method, print_order, request, needs_firewall=True, one_device=True)
    elif port is not None:
        raise InputError("--port goes with --add or --remove")
    else:
        asked = wire.HostRequest(host=device)
        if mud:
            targets.call("Profile", _print_mud, asked, fleet_view=_print_only_mud, one_device=True)
        else:
            targets.call("Profile", partial(_show, targets), asked, one_device=True)


def parse_port(text: str) -> tuple[int | None, int]:
    """Returns the protocol, which is None for both TCP and UDP, and the port.

    >>> parse_port("443/TCP"), parse_port("53")
    ((6, 443), (None, 53))
    """
    found = re.fullmatch("([0-9]{1,5})(?:/(tcp|udp))?", text.lower())
    if not found or not 0 < int(found[1]) < 2**16:
        raise InputError(f"{text[:40]!r} is not a port such as 443, 443/tcp or 123/udp")
    return PORT_PROTOCOLS.get(found[2]), int(found[1])


def _print_mud(answer: Answer) -> None:
    from fogward_core.locks.mud import mud_losses, write_mud

    permits = [
        Permit(e["destination"], e["protocol"], _ports(e), e["source"]) for e in answer["entries"]
    ]
    title = answer["name"] or answer["mac"] or answer["host"]
    sys.stdout.buffer.write(write_mud(permits, title, time.time(), answer["names"]).encode())
    for loss in mud_losses(permits, answer["names"]):
        warn(loss)
    if not answer["lock"] and answer["why_not_lockable"]:
        warn(f"the file may lack what the device needs, as {answer['why_not_lockable']}")


def _ports(entry: Answer) -> PortRange | None:
    return None if entry["port"] is None else (entry["port"], entry["last_port"] or entry["port"])


def _print_only_mud(answers: Sequence[Answer]) -> None:
    if len(answers) > 1:
        nodes = ", ".join(each["node"] for each in answers)
        raise InputError(f"the device has a profile at each of {nodes}: choose one with --node")
    for each in answers:
        _print_mud(each)


def _show(targets: Targets, answer: Answer) -> None:
    device, lock = answer["mac"] or answer["host"], answer["lock"]
    say(f"{host_in_words(answer)} has {'' if answer['settled'] else 'not '}settled.")
    if lock:
        say(lock_in_words(lock, answer["mode"]))
    elif answer["why_not_lockable"]:
        say(f"It is not locked, and is not fit for a lock: {answer['why_not_lockable']}.")
    else:
        advice = "Fogward suggests a lock" if answer["lock_suggested"] else "To lock it"
        say(f"It is not locked. {advice}:")
        print_command("lock", device, *targets.same_agent)
    for head, is_local in (("Destination", False), ("Local peer", True)):
        if rows := _entry_rows([each for each in answer["entries"] if each["local"] == is_local]):
            print()
            print_table((head, "From", "Services"), rows)
    if not answer["entries"]:
        say("Its profile is empty, so a lock leaves it only its lifelines, such as DHCP and DNS.")
    print()
    _show_refusals(targets, answer)


def _entry_rows(entries: Sequence[Answer]) -> list[tuple[str, str, str]]:
    services = defaultdict[tuple[str, str], list[str]](list)
    for each in entries:
        service = service_name(each["protocol"], each["port"], each["last_port"])
        services[with_name(each["destination"], each["peer_name"]), each["source"]].append(service)
    return [(*key, ", ".join(listed)) for key, listed in services.items()]


def _show_refusals(targets: Targets, answer: Answer) -> None:
    refusals = answer["refusals"]
    did = "its lock refused" if answer["lock"] else "a lock would have refused"
    if answer["lock"] and answer["mode"] == "observe":
        did = "its lock reported"
    say(f"In the last week {did}{':' if refusals else ' nothing.'}")
    shown = refusals[:MAX_REFUSALS_SHOWN]
    rows = [
        (
            with_name(each["destination"], each["peer_name"]),
            "look-up" if each["lookup"] else service_name(each["protocol"], each["port"]),
            each["count"],
            local_time(each["last_seen"]),
            "under a finding" if each["accused"] else "",
        )
        for each in shown
    ]
    print_table(("Destination", "Service", "Times", "Last", "Note"), rows)
    if len(refusals) > len(shown):
        say(f"These are the newest of {len(refusals):,}. --json lists them all.")
    device = answer["mac"] or answer["host"]
    for is_accused, heading in (
        (False, "To allow one:"),
        (True, "These are under a finding, so read `fogward explain` before you allow one:"),
    ):
        commands = dict.fromkeys(
            allow_command(device, e["destination"], e["protocol"], e["port"], targets.same_agent)
            for e in shown
            if e["accused"] == is_accused and can_be_allowed(e["destination"])
        )
        if commands:
            print()
            say(heading)
            print(*(f"  {escape_unprintable(each)}" for each in commands), sep="\n")
