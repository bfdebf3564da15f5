"""`fogward evaluate`: its options, which learning/evaluation.py reads from the context."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.learning import options
from fogward_cli.options import AsJson


@options.learning_command
def evaluate(
    context: typer.Context,
    detectors: Annotated[
        list[str],
        typer.Argument(metavar="DETECTOR", help=f"{options.DETECTORS}; a model file; or `all`."),
    ],
    dataset: options.Dataset,
    train: options.Train = None,
    test: options.Test = None,
    multiclass: options.Multiclass = False,
    seed: options.Seed = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many, from --seed on.")] = 1,
    folds: Annotated[
        int | None, typer.Option(min=2, max=100, help="Cross-validate, for each seed.")
    ] = None,
    report: options.Report = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the one that does best on the validation rows."),
    ] = None,
    as_json: AsJson = False,
    shap: options.Shap = False,
    lime: options.Lime = False,
    attention: options.Attention = False,
    fgsm: options.Fgsm = False,
) -> None:
    """Train detectors on the same rows, and compare them on rows that they have not seen.

    Example: fogward evaluate pooled boosting --dataset nsl-kdd --train KDDTrain+.txt
    """
    from fogward_cli.learning.evaluation import run

    run(detectors, report, out, context.params)
