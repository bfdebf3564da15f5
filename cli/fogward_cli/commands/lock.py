"""`fogward lock` and `unlock`: whether a device may open only what its profile has."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import HOST_HELP, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import HOST_HEADS, host_cells, local_time
from fogward_cli.output.locks import ONLY_REPORTS, how_locked, print_command, print_order
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import byte_size
from fogward_core.errors import InputError

_DEVICE = typer.Argument(metavar="DEVICE", callback=require_utf8, help=HOST_HELP)


@operator_command
def lock(
    targets: Targets,
    device: Annotated[str | None, _DEVICE] = None,
    mud: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Enforce this MUD file in place of the profile."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if its profile has not settled.")
    ] = False,
) -> None:
    """Let a device open only what its profile has. Alone, list the locks.

    `fogward profile DEVICE` shows what that is, and what a lock would have refused.

    Example: fogward lock camera

    Example: fogward lock 192.168.1.20 --mud bulb.json
    """
    from fogward_proto.v1 import control_pb2 as wire

    if device is not None:
        request = wire.LockRequest(device=device, force=force, mud=_read(mud) if mud else b"")
        targets.call("Lock", _show_locked, request, needs_firewall=True, one_device=True)
    elif mud or force:
        raise InputError("name a device, as in `fogward lock 192.168.1.20`")
    else:
        targets.call("Locks", partial(_show_list, targets))


@operator_command
def unlock(targets: Targets, device: Annotated[str, _DEVICE]) -> None:
    """Lift a device's lock. Fogward will not lock it again unasked.

    Example: fogward unlock camera
    """
    from fogward_proto.v1 import control_pb2 as wire

    request = wire.HostRequest(host=device)
    targets.call("Unlock", print_order, request, needs_firewall=True, one_device=True)


def _read(path: Path) -> bytes:
    from fogward_core.locks.mud import MAX_MUD_BYTES

    try:
        with path.open("rb") as file:
            content = file.read(MAX_MUD_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not content:  # which the request could not tell from no file
        raise InputError(f"{path} is empty, and so is no MUD file")
    if len(content) > MAX_MUD_BYTES:
        raise InputError(f"{path} is over {byte_size(MAX_MUD_BYTES)}, the limit for a MUD file")
    return content


def _show_locked(answer: Answer) -> None:
    print_order(answer)
    if answer["mode"] == "observe":
        say(ONLY_REPORTS)


def _show_list(targets: Targets, answer: Answer) -> None:
    rows = [
        (
            *host_cells(each),
            local_time(lock["at"]),
            lock["passed"],
            lock["refused"],
            f"suspended, as {why}" if (why := lock["why_suspended"]) else how_locked(lock),
        )
        for each in answer["locked"]
        for lock in [each["lock"]]
    ]
    print_table((*HOST_HEADS, "Since", "Passed", "Refused", "Locked"), rows, has_names=True)
    if not rows:
        say("No device is locked.")
    elif answer["mode"] == "observe":
        say(ONLY_REPORTS)
    if suggested := answer["suggested"]:
        print()
        say("These have been settled for a week, so Fogward suggests a lock:")
        print_table(HOST_HEADS, list(map(host_cells, suggested)), has_names=True)
        say("Read a device's profile and then lock it, as in:")
        for command in ("profile", "lock"):
            print_command(command, suggested[0]["mac"] or suggested[0]["host"], *targets.same_agent)
