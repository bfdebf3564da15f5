"""`fogward experiment NAME`: measurements that anyone can repeat."""

import typer

from fogward_cli.commands.experiment import captures, fedsvm, fleet, papers

experiment = typer.Typer(help="Measure the detectors against each other.", no_args_is_help=True)
for command in (
    fleet.fleet,
    fleet.liars,
    fedsvm.fedsvm,
    papers.bandits,
    papers.ddql,
    papers.transformer,
    papers.hybrid,
    captures.captures,
):
    experiment.command()(command)
