"""Runs `fogward federate`: makes the experiment from the options, and shows its result."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

from fogward_cli.learning.inputs import Arguments
from fogward_cli.learning.progress import progress_bar
from fogward_cli.output.text import print_results, say, warn
from fogward_core.errors import InputError
from fogward_lab.report.document import check_out, json_beside, to_json, write
from fogward_lab.workbench.engine import federate
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.experiment_file import experiment_of, parse_value, read_experiment
from fogward_lab.workbench.report.page import report_of, terminal_table


def run(what: str, given: Arguments, others: dict[str, str], report_path: Path | None) -> None:
    experiment = chosen_experiment(what, given, others)
    if report_path:
        check_out(report_path)
    # What a detector of one's own prints must not get into the JSON.
    with progress_bar("federating") as progress, redirect_stdout(sys.stderr):
        result = federate(experiment, progress, given["workers"], tell=warn)
    command = shlex.join(["fogward", *sys.argv[1:]])
    report = report_of(result, command, report_path.parent if report_path else Path())
    try:
        if given["as_json"]:
            print(to_json(report))
        else:
            print_results([terminal_table(result)])
            say(report.summary)
    finally:  # a closed pipe must not cost the report
        if report_path:
            write(report, report_path)
    if report_path:
        (warn if given["as_json"] else say)(f"Wrote {report_path} and {json_beside(report_path)}.")


def chosen_experiment(what: str, given: Arguments, others: dict[str, str]) -> Experiment:
    """An option overrides `--set`, which overrides the file."""
    changes = {key: parse_value(key, text) for key, text in others.items()}
    for key, value in given.items():
        if key in Experiment.model_fields and value not in (None, (), []):
            is_listed = isinstance(value, list | tuple) and key not in ("train", "test")
            changes[key] = parse_value(key, ",".join(value)) if is_listed else value
    if Path(what).suffix.lower() == ".toml":
        return read_experiment(what, **changes)
    if not {key.partition(".")[0] for key in changes} & {"dataset", "captures", "sweep"}:
        raise InputError(
            "name the data with --dataset and --train, as in `--dataset csv --train flows.csv`, or "
            "give an experiment's file, whose name ends in .toml"
        )
    return experiment_of({"detector": what}, changes)
