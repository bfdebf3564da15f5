"""`fogward train` and `fogward evaluate`. The work reads most options from the context."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.learning import options
from fogward_cli.options import AsJson

_DETECTORS = (
    "pooled, svm, ddql, fhats, hats, linucb, threshold; transformer, hybrid, lstm; boosting, "
    "random-forest, mlp and more (docs/lab.md); FILE.py:CLASS for your own"
)


def train(
    context: typer.Context,
    detector: Annotated[str, typer.Argument(metavar="DETECTOR", help=f"{_DETECTORS}.")],
    dataset: options.Dataset,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    train: options.Train = None,
    test: options.Test = None,
    multiclass: options.Multiclass = False,
    seed: options.Seed = 0,
    as_json: AsJson = False,
    label: options.Label = None,
    benign: options.Benign = None,
    keep: options.Keep = None,
    drop: options.Drop = None,
    classes: options.Classes = None,
    local: options.Local = None,
    sample: options.Sample = 1.0,
    scaling: options.Scaling = None,
    mutual_information: options.MutualInformation = None,
    rfe: options.Rfe = None,
    pca: options.Pca = None,
    smote: options.Smote = False,
) -> None:
    """Train a detector, score it, and write it to a model file.

    A gateway can run a model that was trained on `flows` or `generator`.

    Example: fogward train boosting --dataset generator --out site.safetensors
    """
    _prepare()
    from fogward_cli.learning.training import run

    run(detector, out, context.params)


def evaluate(
    context: typer.Context,
    detectors: Annotated[
        list[str],
        typer.Argument(metavar="DETECTOR", help=f"{_DETECTORS}; a model file; or `all`."),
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
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write the plots here, and the JSON beside it."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the one that does best on the validation rows."),
    ] = None,
    as_json: AsJson = False,
    shap: options.Shap = False,
    lime: options.Lime = False,
    attention: options.Attention = False,
    fgsm: options.Fgsm = False,
    label: options.Label = None,
    benign: options.Benign = None,
    keep: options.Keep = None,
    drop: options.Drop = None,
    classes: options.Classes = None,
    local: options.Local = None,
    sample: options.Sample = 1.0,
    scaling: options.Scaling = None,
    mutual_information: options.MutualInformation = None,
    rfe: options.Rfe = None,
    pca: options.Pca = None,
    smote: options.Smote = False,
) -> None:
    """Train detectors on the same rows, and compare them on rows that they have not seen.

    Example: fogward evaluate pooled boosting --dataset nsl-kdd --train KDDTrain+.txt
    """
    _prepare()
    from fogward_cli.learning.evaluation import run

    run(detectors, report, out, context.params)


def _prepare() -> None:
    from fogward_lab.datasets.extra import require_lab_extra

    require_lab_extra()
    # Threads that spin while they wait make boosting many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
