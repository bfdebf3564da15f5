"""`fogward rollback`: taking back what an agent has learned."""

import re
from functools import partial
from typing import Annotated

import typer

from fogward_cli.control.options import (
    Config,
    Fleet,
    Node,
    Peers,
    SigningKeys,
    StateDir,
    parse_duration,
)
from fogward_cli.options import AsJson
from fogward_core.errors import InputError


def rollback(
    context: typer.Context,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="AGE|ID",
            help="An age such as 6h, for the newest checkpoint at least that old; or an id.",
        ),
    ] = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: SigningKeys = None,
) -> None:
    """Take back what the model has learned since a checkpoint. Alone, list the checkpoints.

    It can be undone. No sanction changes. Signed corrections leave the peers only with --keys.

    Example: fogward rollback --to 6h

    Example: fogward rollback --to 2d --fleet --keys keys/operator
    """
    from fogward_cli.control import calls, rollback_views
    from fogward_proto.v1 import control_pb2 as wire

    if to is None:
        calls.command(context.params, "Checkpoints", rollback_views.checkpoints)
        return
    if not re.fullmatch("[0-9]{1,9}", to):
        request = wire.RollbackRequest(age=parse_duration(to))
    elif fleet and int(to):
        raise InputError(
            "each node numbers its own checkpoints: give --fleet an age such as 6h, "
            "or name one node with --node"
        )
    else:
        request = wire.RollbackRequest(id=int(to))
    show = partial(rollback_views.rolled_back, alone=not fleet)
    calls.command(
        context.params, "Rollback", show, question=request, signs=True, tells_detector=True
    )
