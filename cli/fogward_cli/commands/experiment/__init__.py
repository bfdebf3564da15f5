"""`fogward experiment NAME`: measurements that anyone can repeat."""

import typer

from fogward_cli.commands.experiment import (
    bandits,
    captures,
    ddql,
    fedsvm,
    fleet,
    hybrid,
    transformer,
)

experiment = typer.Typer(help="Measure the detectors against each other.", no_args_is_help=True)
for command in (
    fleet.fleet,
    fleet.liars,
    fedsvm.fedsvm,
    bandits.bandits,
    ddql.ddql,
    transformer.transformer,
    hybrid.hybrid,
    captures.captures,
):
    experiment.command()(command)
