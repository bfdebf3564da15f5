"""`fogward experiment ddql`."""

from pathlib import Path

from fogward_cli.commands.experiment.reporting import (
    DATA,
    Data,
    Out,
    Seeds,
    Small,
    check_requirements,
    print_and_write,
)
from fogward_cli.options import AsJson
from fogward_cli.output.text import warn


def ddql(
    out: Out = Path("ddql.html"),
    small: Small = False,
    seeds: Seeds = None,
    data: Data = DATA,
    as_json: AsJson = False,
) -> None:
    """Train the DDQL paper's agent and its baselines on CICIDS2017, and test social context.

    It reads cicids2017/. Where they exist, it also reads cicids2017/improved/ and the labelled
    logs in iot23/ and stratosphere/. It runs one seed, in about ten minutes.

    Example: fogward experiment ddql --data ~/data --out ddql.html
    """
    check_requirements(out, deep=True)
    from fogward_lab.experiments.ddql.experiment import read_releases, run_ddql
    from fogward_lab.experiments.ddql.report import report_of
    from fogward_lab.experiments.ddql.social_context import read_captures
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or 1, small, warn)
    releases, captures = read_releases(data, small), read_captures(data)
    if not captures:
        warn(f"{data} has no two labelled logs, so social context is tested only in simulation")
    print_and_write(report_of(run_ddql(releases, captures, settings), settings), out, as_json)
