"""`fogward experiment captures`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.commands.experiment.papers import DATA
from fogward_cli.options import AsJson
from fogward_cli.output.text import print_results, warn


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
