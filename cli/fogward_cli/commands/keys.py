"""`fogward renew` and `fogward revoke`, on the machine that holds the fleet's CA."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.control.options import Config, Fleet, Keys, Node, Peers, StateDir
from fogward_cli.options import AsJson

Folder = Annotated[
    Path, typer.Option("--dir", metavar="DIR", help="Where `fogward init` put the keys.")
]


def renew(
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="Whose key to renew.")],
    folder: Folder = Path("keys"),
) -> None:
    """Make a new key for a name. Its old key stays good until it is revoked.

    Example: fogward renew barn
    """
    from fogward_cli.output.text import say
    from fogward_proto.pki import authority
    from fogward_proto.pki.revocations import KeyId

    for certificate in authority.renew(folder, names):
        key, until = KeyId.of(certificate), certificate.not_valid_after_utc
        say(f"made {key} in {folder / key.name}, valid until {until:%Y-%m-%d}")
    say(
        "Copy each folder's files over the old ones. A running agent takes them up; a broker "
        "needs a reload. Then retire the old keys with `fogward revoke --old NAME`."
    )


def revoke(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Without one, the list is shown and sent again."),
    ] = None,
    old: Annotated[
        bool, typer.Option("--old", help="After a renewal: retire all but the newest key.")
    ] = False,
    folder: Folder = Path("keys"),
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Revoke every key of a name for good, and take what it taught out of the fleet.

    One running node gets the list, and gossip does the rest. --keys defaults to DIR/operator.

    Example: fogward revoke barn --node kitchen@10.0.0.2:7470
    """
    from fogward_cli.control.discovery import Targets
    from fogward_cli.keys.revocation import revoke_and_send
    from fogward_core.errors import InputError
    from fogward_proto.pki.authority import OPERATORS

    if old and not names:
        raise InputError("--old needs the name whose old keys are to be retired")
    if keys is None and (node or fleet):
        keys = folder / OPERATORS[0]
    targets = Targets.of(context.params | {"keys": keys})
    if not revoke_and_send(folder, names or [], old, targets, as_json):
        raise typer.Exit(1)
