"""`fogward federate`: its options, which learning/federation.py reads from the context."""

from typing import Annotated, Any

import typer

from fogward_cli.learning import options
from fogward_cli.options import AsJson, parse_settings


def _fleet(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="The fleet")


@options.reading_command
def federate(
    context: typer.Context,
    what: Annotated[
        str,
        typer.Argument(
            metavar="DETECTOR",
            help="pooled, pooled-wide, svm, ddql or fhats; FILE.py:CLASS for your own; or "
            "EXPERIMENT.toml, which the options override.",
        ),
    ],
    dataset: options.OptionalDataset = None,
    train: options.Train = None,
    test: options.Test = None,
    nodes: Annotated[int | None, _fleet("N", "How many, liars included; 8 if unsaid.")] = None,
    partition: Annotated[
        str | None, _fleet("HOW", "even (the default), family, dirichlet:ALPHA or column:NAME.")
    ] = None,
    topology: Annotated[
        str | None, _fleet("NAME", "gossip (the default), server or tiers.")
    ] = None,
    rule: Annotated[
        str | None, _fleet("NAME", "How to average, such as mean, median, krum or FILE.py:NAME.")
    ] = None,
    rounds: Annotated[int | None, _fleet("N", "In each, a node trains once and shares.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the split, dealing and training.")] = None,
    seeds: Annotated[int | None, typer.Option(help="How many, from --seed on.")] = None,
    others: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any key of docs/reference/experiment.md. Repeatable.",
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="How many cores to use; all if unsaid.")
    ] = None,
    report: options.Report = None,
    as_json: AsJson = False,
) -> None:
    """Deal data to a simulated fleet, and compare it with each node alone and with central models.

    Example: fogward federate pooled --dataset generator --partition family --report fleet.html

    Example: fogward federate svm --dataset csv --train flows.csv --set sweep.liars=0,1,3

    Example: fogward federate examples/uneven_data.toml --seeds 5
    """
    from fogward_cli.learning.federation import run

    run(what, context.params, parse_settings(others), report)
