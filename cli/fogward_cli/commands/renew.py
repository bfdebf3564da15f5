"""`fogward renew`: a new key for a name, on the machine that holds the fleet's CA."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.options import KeysFolder
from fogward_cli.output.text import say


def renew(
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="Whose key to renew.")],
    folder: KeysFolder = Path("keys"),
) -> None:
    """Make a new key for a name. Its old key stays good until it is revoked.

    Example: fogward renew barn
    """
    from fogward_proto.pki import authority
    from fogward_proto.pki.revocations import KeyId

    for certificate in authority.renew(folder, names):
        key, until = KeyId.of(certificate), certificate.not_valid_after_utc
        say(f"made {key} in {folder / key.name}, valid until {until:%Y-%m-%d}")
    say(
        "Copy each folder's files over the old ones. A running agent takes them up; a broker "
        "needs a reload. Then retire the old keys with `fogward revoke --old NAME`."
    )
