"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fogward_core.base.text import leading_name

INSTALLED_SETTINGS = Path("/etc/fogward/fogward.toml")


def finite(value: float | None) -> float | None:
    """Refuses NaN and infinity, which pass the bounds of an option."""
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number")
    return value


class SettingsCommand(TyperCommand):
    """A command with `--set`. It refuses a stray word without quoting it, as it may be a secret."""

    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if super().parse_args(ctx, args):
            ctx.fail("Got an unexpected extra argument. Write --set KEY=VALUE, and quote any space")
        return []


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    """Returns the settings that `--set KEY=VALUE` gave."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"{leading_name(pair)!r} is not KEY=VALUE", param_hint="--set")
        settings[key] = value
    return settings


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
OtherSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any other setting. Repeatable."),
]
StopWithStdin = Annotated[bool, typer.Option("--stop-with-stdin", hidden=True)]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same traffic.")]
LabelShare = Annotated[
    float,
    typer.Option(min=0, max=1, callback=finite, help="The share of flows that get a late label."),
]
Speed = Annotated[
    float,
    typer.Option(
        min=0.1, max=1e6, callback=finite, help="Seconds of traffic that pass in a second."
    ),
]
Detector = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="pooled (default), pooled-wide, svm, ddql, fhats, hats, linucb, threshold, "
        "transformer or hybrid.",
    ),
]
Model = Annotated[Path | None, typer.Option(metavar="FILE", help="A model from `fogward train`.")]
KeysFolder = Annotated[
    Path, typer.Option("--dir", metavar="DIR", help="Where `fogward init` put the keys.")
]
