"""`fogward experiment NAME`: measurements that anyone can repeat."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.commands.experiment.ddql import bandits, ddql
from fogward_cli.commands.experiment.fedsvm import fedsvm
from fogward_cli.commands.experiment.fleet import fleet, liars
from fogward_cli.commands.experiment.reporting import DATA
from fogward_cli.commands.experiment.transformer import hybrid, transformer
from fogward_cli.options import AsJson

experiment = typer.Typer(help="Measure the detectors against each other.", no_args_is_help=True)
for command in (fleet, liars, fedsvm, bandits, ddql, transformer, hybrid):
    experiment.command()(command)


@experiment.command()
def captures(
    data: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder of public captures.")
    ] = DATA,
    as_json: AsJson = False,
) -> None:
    """Compare pooled, threshold and a count of failed connections on public captures.

    No detector is given a label. A second table does the same on simulated attacks.

    Example: fogward experiment captures --data ~/captures
    """
    from fogward_cli.output.text import print_results, warn
    from fogward_lab.experiments.captures.experiment import run_captures
    from fogward_lab.experiments.captures.simulated import run_simulated
    from fogward_lab.experiments.captures.tables import tables

    findings = run_captures(data)
    for problem in findings.missing.values():
        warn(f"left out {problem}")
    simulated = run_simulated()
    if as_json:
        print(json.dumps(asdict(findings) | {"simulated": asdict(simulated)}))
        return
    print_results(tables(findings, simulated))
