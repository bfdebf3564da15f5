"""The options that `fogward train` and `fogward evaluate` share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fogward_cli.options import finite

DETECTORS = (
    "pooled, svm, ddql, fhats, hats, linucb, threshold; transformer, hybrid, lstm; boosting, "
    "random-forest, mlp and more (docs/research.md); FILE.py:CLASS for your own"
)
_TAKE_MANY = "--train", "--test"
_DATA, _PREPROCESSING = "Reading the data", "Preprocessing, fitted on the training rows"


class MultiFileCommand(TyperCommand):
    """A command on which `--train a.csv b.csv` means `--train a.csv --train b.csv`.

    A shell's `*` needs that.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option in _TAKE_MANY and spelled[-1] != option:
                spelled.append(option)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def _share(value: float) -> float:
    if not (finite(value) and 0 < value <= 1):
        raise typer.BadParameter(f"{value} is not above 0 and at most 1")
    return value


def _names(metavar: str, explanation: str) -> Any:
    return typer.Option(metavar=metavar, help=explanation, rich_help_panel=_DATA)


def _count(explanation: str) -> Any:
    return typer.Option(min=1, metavar="N", help=explanation, rich_help_panel=_PREPROCESSING)


def _probe(flag: str, explanation: str) -> Any:
    return typer.Option(flag, help=explanation, rich_help_panel="Looking into a detector")


Dataset = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="nsl-kdd, cicids2017, unsw-nb15, cic-ddos2019, iotid20, flows (labelled flow logs), "
        "csv (any CSV or Parquet) or generator (simulated; needs no file).",
    ),
]
Train = Annotated[
    list[Path] | None, typer.Option(metavar="FILE...", help="Files or folders to learn from.")
]
Test = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE...", help="To score on. Otherwise a fifth of --train is set aside."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Of the split and the training.")]
Multiclass = Annotated[
    bool, typer.Option("--multiclass", help="Tell the families of attack apart as well.")
]

Shap = Annotated[bool, _probe("--shap", "Rank the columns by Kernel SHAP.")]
Lime = Annotated[bool, _probe("--lime", "Rank the columns by LIME.")]
Attention = Annotated[bool, _probe("--attention", "Rank them by a transformer's attention.")]
Fgsm = Annotated[bool, _probe("--fgsm", "Attack the deep detectors at 0.01, 0.05 and 0.1.")]

Label = Annotated[str | None, _names("COLUMN", "For csv: the column of labels; `label` if unsaid.")]
Benign = Annotated[
    list[str] | None,
    _names("VALUE,...", "For csv: the labels that are no attack; benign, normal, 0 and false."),
]
Keep = Annotated[
    list[str] | None, _names("COLUMN,...", "For csv: use these, though named like a leak.")
]
Drop = Annotated[list[str] | None, _names("COLUMN,...", "Leave these columns out.")]
Classes = Annotated[list[str] | None, _names("NAME,...", "Keep only these families, and benign.")]
Local = Annotated[
    list[str] | None, _names("CIDR,...", "For flows: the site's networks; the private ranges.")
]
Sample = Annotated[
    float,
    typer.Option(
        metavar="SHARE",
        callback=_share,
        help="Read only this random share of each file's rows.",
        rich_help_panel=_DATA,
    ),
]

Scaling = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="log (then min-max; the default), min-max, standard or none.",
        rich_help_panel=_PREPROCESSING,
    ),
]
MutualInformation = Annotated[int | None, _count("Keep the columns that tell most of the label.")]
Rfe = Annotated[int | None, _count("Then keep this many by recursive feature elimination.")]
Pca = Annotated[int | None, _count("Then project onto this many principal components.")]
Smote = Annotated[
    bool,
    typer.Option(
        "--smote", help="Fill each class up to the largest.", rich_help_panel=_PREPROCESSING
    ),
]


def prepare_lab() -> None:
    """Checks that the extra `lab` is installed, and sets up its libraries before they load."""
    from fogward_lab.datasets.extra import require_lab_extra

    require_lab_extra()
    # Threads that spin while they wait make boosting many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
