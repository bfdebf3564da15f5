"""`fogward model`: giving a running agent a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.control.options import Config, Fleet, Keys, Node, Peers, StateDir
from fogward_cli.options import AsJson
from fogward_core.errors import InputError

PIECE_BYTES = 2**20
LOADING_SECONDS = 120.0
SLOWEST_BYTES_A_SECOND = 50_000


def model(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A model file from `fogward train`.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last change.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Run what the settings say.")] = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Give a running agent a trained model, with no restart. Alone, show what it runs.

    It lasts across restarts. Sanctions, habits and stored labels stay. See docs/models.md.

    Example: fogward model transformer.safetensors

    Example: fogward model transformer.safetensors --fleet --keys keys/operator
    """
    from functools import partial

    from fogward_cli.control import calls, model_views

    if (file is not None) + undo + reset > 1:
        raise InputError("give a file, --undo or --reset, and only one of them")
    ask = partial(
        calls.command, context.params, show=model_views.model, show_fleet=model_views.fleet_models
    )
    if file is None:
        method = "UndoModel" if undo else "ResetModel" if reset else "Model"
        ask(method, patience=LOADING_SECONDS if undo or reset else None)
        return

    from fogward_core.models.model_file import model_content
    from fogward_proto.v1.control_pb2 import ModelPiece

    content = model_content(file)  # the node judges it, as it may be of another release
    starts = range(0, max(len(content), 1), PIECE_BYTES)
    pieces = [ModelPiece(content=content[start : start + PIECE_BYTES]) for start in starts]
    patience = LOADING_SECONDS + len(content) // SLOWEST_BYTES_A_SECOND
    ask("DeployModel", question=pieces, patience=patience)
