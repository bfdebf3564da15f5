"""`fogward experiment fedsvm`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.commands.experiment.papers import DATA, Out
from fogward_cli.options import AsJson
from fogward_cli.output.text import print_results, say, warn
from fogward_core.errors import InputError

_LAYOUT = (
    "--data should name a folder with nsl-kdd/KDDTrain+.txt and nsl-kdd/KDDTest+.txt, or with "
    "CSV files in cicids2017/; docs/research.md says where to get them"
)


def fedsvm(
    out: Out = Path("fedsvm.html"),
    data: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds the folders nsl-kdd and cicids2017.")
    ] = DATA,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many random splits.")] = 5,
    noise: Annotated[bool, typer.Option(help="Also measure the curve over epsilon.")] = True,
    validation: Annotated[
        bool, typer.Option("--validation", help="Score the validation part, with seeds from 1000.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train the SVM by FedAvg on 50 meters under 5 fog nodes, with and without privacy.

    A seed takes about a minute.

    Example: fogward experiment fedsvm --data ~/data --seeds 1
    """
    from fogward_agent.learning.privacy.noise import require_privacy_extra
    from fogward_lab.datasets.extra import require_lab_extra

    require_lab_extra()
    if noise:
        require_privacy_extra()
    from fogward_lab.experiments.fedsvm.experiment import SETUPS, read_tables, run_fedsvm
    from fogward_lab.experiments.fedsvm.report import NOTE, report_of, table_of
    from fogward_lab.report.document import check_out, json_beside, write

    check_out(out)
    present = [setup for setup in SETUPS if (data / setup.name).is_dir()]
    if not present:
        raise InputError(f"{data} holds no data set: {_LAYOUT}")
    # Everything is read first, so that a bad file costs no minutes.
    tables = [read_tables(setup, data) for setup in present]
    for setup in SETUPS:
        if setup not in present:
            warn(f"left out {setup.name}: there is no folder {data / setup.name}")
    found = []
    for setup, its_tables in zip(present, tables, strict=True):
        chosen = setup if noise else replace(setup, private_rounds={})
        findings = run_fedsvm(chosen, its_tables, seeds, validation)
        found.append(findings)
        if not as_json:
            print_results([table_of(findings)])
    if as_json:
        print(json.dumps({each.setup.name: asdict(each) for each in found}))
    else:
        say(NOTE)
    options = f"--seeds {seeds}" + " --no-noise" * (not noise) + " --validation" * validation
    write(report_of(found, f"fogward experiment fedsvm {options}"), out)
    if not as_json:
        say(f"Wrote {out} and {json_beside(out)}.")
