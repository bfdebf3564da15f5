"""`fogward revoke`: shutting a key out of the fleet, on the machine that holds the fleet's CA."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.options import KeysFolder
from fogward_cli.output.exit_codes import FAILED
from fogward_cli.output.text import print_table, say, warn
from fogward_core.errors import InputError


@operator_command
def revoke(
    targets: Targets,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Without one, the list is shown and sent again."),
    ] = None,
    old: Annotated[
        bool, typer.Option("--old", help="After a renewal: retire all but the newest key.")
    ] = False,
    folder: KeysFolder = Path("keys"),
) -> None:
    """Revoke every key of a name for good, and take what it taught out of the fleet.

    One running node gets the list, and gossip does the rest. --keys defaults to DIR/operator.

    Example: fogward revoke barn --node kitchen@10.0.0.2:7470
    """
    from fogward_cli.keys.revocation import operators_among, revoke_and_send
    from fogward_proto.pki.authority import OPERATORS

    if old and not names:
        raise InputError("--old needs the name whose old keys are to be retired")
    if targets.keys is None and (targets.node or targets.fleet):
        targets = replace(targets, keys=folder / OPERATORS[0])
    targets.check()
    names = names or []
    report = revoke_and_send(folder, names, old, targets)
    if targets.as_json:
        print(json.dumps(report))
    else:
        _show_list(report, folder)
        for name in operators_among(folder, names) if old else ():
            say(
                f"Peers drop the corrections that the old keys of {name} signed. Sign them again: "
                f"`fogward label --share --fleet --keys {folder / name}`. "
                "Their indicators stay in force."
            )
    shut_out = () if old else names
    if all(each["error"] or each["node"] in shut_out for each in report["nodes"]):
        warn(
            "the list is written, but no node that stays in the fleet has it: "
            "run `fogward revoke --node NAME@HOST:PORT` to send it"
        )
        raise typer.Exit(FAILED)


def _show_list(report: dict[str, Any], folder: Path) -> None:
    from fogward_proto.pki import authority
    from fogward_proto.pki.revocations import LIST_FILE

    columns = "name", "key", "date", "reason"
    print_table(
        [column.title() for column in columns],
        [[each[column] for column in columns] for each in report["revoked"]],
    )
    if not report["revoked"]:
        say("No key is revoked.")
    for each in report["nodes"]:
        say(each["error"] or f"{each['node'] or 'The local agent'} has list {report['number']}.")
    if report["revoked"]:
        acl, crl = (folder / authority.BROKER / name for name in ("acl", LIST_FILE))
        say(f"Give Mosquitto {acl} and {crl} (its crlfile), and restart it.")
