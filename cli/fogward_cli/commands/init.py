"""`fogward init`: the fleet's CA and keys."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_cli.options import parse_settings
from fogward_core.errors import InputError


def _names(meaning: str) -> Any:
    return typer.Option(metavar="NAME", help=f"{meaning} Repeatable.")


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the keys go.")] = Path(
        "keys"
    ),
    nodes: Annotated[
        int | None,
        typer.Option(
            min=0, max=1000, help="Make node-1 to node-N. 8 in a new fleet with no --node."
        ),
    ] = None,
    node: Annotated[list[str] | None, _names("Make this node.")] = None,
    teacher: Annotated[list[str] | None, _names("Another sender of flows and feedback.")] = None,
    operator: Annotated[list[str] | None, _names("Another operator.")] = None,
    aggregator: Annotated[list[str] | None, _names("Make this aggregator.")] = None,
    broker_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST",
            help="A name or address at which clients reach the broker. Repeatable.",
            show_default="mosquitto, localhost",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A setting for these nodes' bundles. Repeatable."
        ),
    ] = None,
) -> None:
    """Make the fleet's CA and one folder of keys for each identity.

    A node's folder is its gateway's bundle: its keys and settings, for deploy/install.sh.
    Running it again adds what is missing, and never replaces a key or a settings file.

    Example: fogward init keys --node kitchen --node barn --set peers=kitchen.lan:7470
    """
    from fogward_cli.keys import bundles
    from fogward_core.base.text import escape_unprintable
    from fogward_proto.pki import authority
    from fogward_proto.pki.certificates import covers
    from fogward_proto.pki.identity import CA_FILE, CERTIFICATE_FILE, read_certificate
    from fogward_proto.pki.revocations import LIST_FILE, Revocations

    if nodes is None:
        nodes = 0 if node or (folder / authority.CA_FOLDER).exists() else 8
    names = [*authority.node_names(nodes), *(node or ())]
    chosen = parse_settings(settings)
    bundles.check(folder, names, chosen)
    made = authority.create_fleet(
        folder,
        names,
        teachers=[*authority.TEACHERS, *(teacher or ())],
        operators=[*authority.OPERATORS, *(operator or ())],
        aggregators=aggregator or (),
        broker_hosts=broker_host or authority.BROKER_HOSTS,
    )
    for name, role in made:
        typer.echo(escape_unprintable(f"made {folder / name} ({role})"))
    bundles.add_settings(folder, names, chosen)
    broker = folder / authority.BROKER
    for host in broker_host or ():
        if not covers(read_certificate(broker / CERTIFICATE_FILE), host):
            raise InputError(
                f"the broker's key was made without {host}: remove {broker} and run this again "
                "with every --broker-host"
            )
    for name in (*(node or ()), *(teacher or ()), *(operator or ()), *(aggregator or ())):
        home = folder / name
        revoked = Revocations.read(home / LIST_FILE, read_certificate(home / CA_FILE))
        if read_certificate(home / CERTIFICATE_FILE) in revoked:
            typer.echo(f"The key of {name} is revoked: `fogward renew {name}` makes a new one.")
    if made:
        ca_folder = escape_unprintable(str(folder / authority.CA_FOLDER))
        typer.echo(f"Give each its own folder. No gateway needs {ca_folder}.")
        if names:
            typer.echo(f"On its gateway, `sudo deploy/install.sh {names[-1]}` installs a node's.")
    else:
        typer.echo(escape_unprintable(f"{folder} already holds every key."))
