"""The options that `fogward train`, `fogward evaluate` and `fogward federate` share."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fogward_cli.options import finite

DETECTORS = (
    "pooled, pooled-wide, svm, ddql, fhats, hats, linucb, threshold; transformer, hybrid, lstm; "
    "boosting, random-forest, mlp and more (docs/research.md); FILE.py:CLASS for your own"
)
_TAKE_MANY = "--train", "--test"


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


def _share(value: float | None) -> float | None:
    if value is not None and not (finite(value) and 0 < value <= 1):
        raise typer.BadParameter(f"{value} is not above 0 and at most 1")
    return value


def _reading(metavar: str, meaning: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Reading the data", **more)


def _preprocessing(meaning: str, *flag: str, **more: Any) -> Any:
    panel = "Preprocessing, fitted on the training rows"
    return typer.Option(*flag, help=meaning, rich_help_panel=panel, **more)


def _count(meaning: str) -> Any:
    return _preprocessing(meaning, min=1, metavar="N")


def _analysis(flag: str, meaning: str) -> Any:
    return typer.Option(flag, help=meaning, rich_help_panel="Looking into a detector")


_DATASET = typer.Option(
    metavar="NAME",
    help="nsl-kdd, cicids2017, unsw-nb15, cic-ddos2019, iotid20, flows (labelled flow logs), "
    "csv (any CSV or Parquet) or generator (simulated; needs no file).",
)
Dataset = Annotated[str, _DATASET]
OptionalDataset = Annotated[str | None, _DATASET]
Report = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", help="Write the plots here, and the JSON beside it."),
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

Shap = Annotated[bool, _analysis("--shap", "Rank the columns by Kernel SHAP.")]
Lime = Annotated[bool, _analysis("--lime", "Rank the columns by LIME.")]
Attention = Annotated[bool, _analysis("--attention", "Rank them by a transformer's attention.")]
Fgsm = Annotated[bool, _analysis("--fgsm", "Attack the deep detectors at 0.01, 0.05 and 0.1.")]


@dataclass(frozen=True)
class _ReadingOptions:
    """The options that say how to read the rows. inputs.py reads them by name."""

    label: Annotated[
        str | None, _reading("COLUMN", "For csv: the column of labels; `label` if unsaid.")
    ] = None
    benign: Annotated[
        list[str] | None,
        _reading(
            "VALUE,...", "For csv: the labels that are no attack; benign, normal, 0 and false."
        ),
    ] = None
    keep: Annotated[
        list[str] | None, _reading("COLUMN,...", "For csv: use these, though named like a leak.")
    ] = None
    drop: Annotated[list[str] | None, _reading("COLUMN,...", "Leave these columns out.")] = None
    classes: Annotated[
        list[str] | None, _reading("NAME,...", "Keep only these families, and benign.")
    ] = None
    local: Annotated[
        list[str] | None,
        _reading("CIDR,...", "For flows: the site's networks; the private ranges."),
    ] = None
    sample: Annotated[
        float | None,
        _reading("SHARE", "Read only this random share of each file's rows.", callback=_share),
    ] = None


@dataclass(frozen=True)
class _DataOptions(_ReadingOptions):
    """Those, and the options that say how to preprocess the rows."""

    scaling: Annotated[
        str | None,
        _preprocessing(
            "log (then min-max; the default), min-max, standard or none.", metavar="NAME"
        ),
    ] = None
    mutual_information: Annotated[
        int | None, _count("Keep the columns that tell most of the label.")
    ] = None
    rfe: Annotated[
        int | None,
        _count("Then keep this many by recursive feature elimination."),
    ] = None
    sequential: Annotated[
        int | None, _count("Then keep this many by sequential feature selection.")
    ] = None
    pca: Annotated[int | None, _count("Then project onto this many principal components.")] = None
    smote: Annotated[bool, _preprocessing("Fill each class up to the largest.", "--smote")] = False


def learning_command(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `_DataOptions` to a command, which finds them in its context, and sets up the lab."""
    return _with_options(command, _DataOptions)


def reading_command(command: Callable[..., None]) -> Callable[..., None]:
    """As `learning_command`, without the options for preprocessing."""
    return _with_options(command, _ReadingOptions)


def _with_options(command: Callable[..., None], options: type) -> Callable[..., None]:
    own, shared = signature(command).parameters, signature(options).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        from fogward_lab.datasets.extra import require_lab_extra

        require_lab_extra()
        # Threads that spin while they wait make boosting many times slower on a busy machine.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        command(**{name: given[name] for name in own})

    run.__signature__ = Signature([*own.values(), *shared.values()])  # type: ignore[attr-defined]
    return run
