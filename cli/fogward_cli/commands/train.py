"""`fogward train`: its options, which learning/training.py reads from the context."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.learning import options
from fogward_cli.options import AsJson


@options.learning_command
def train(
    context: typer.Context,
    detector: Annotated[str, typer.Argument(metavar="DETECTOR", help=f"{options.DETECTORS}.")],
    dataset: options.Dataset,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    train: options.Train = None,
    test: options.Test = None,
    multiclass: options.Multiclass = False,
    seed: options.Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Train a detector, score it, and write it to a model file.

    A gateway can run a model that was trained on `flows` or `generator`.

    Example: fogward train boosting --dataset generator --out site.safetensors
    """
    from fogward_cli.learning.training import run

    run(detector, out, context.params)
