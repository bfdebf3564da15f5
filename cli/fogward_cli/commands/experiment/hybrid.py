"""`fogward experiment hybrid`."""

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


def hybrid(
    out: Out = Path("hybrid.html"),
    small: Small = False,
    seeds: Seeds = None,
    data: Data = DATA,
    as_json: AsJson = False,
) -> None:
    """Train the deep hybrid, its ablations and its baselines on UNSW-NB15 and CIC-DDoS2019.

    It reads the files in unsw-nb15/ and cic-ddos2019/, and runs one seed.

    Example: fogward experiment hybrid --data ~/data --out hybrid.html
    """
    check_requirements(out, deep=True)
    from fogward_lab.experiments.hybrid.experiment import read_tables, run_hybrid
    from fogward_lab.experiments.hybrid.report import report_of
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or 1, small, warn)
    findings = run_hybrid(*read_tables(data, small), settings)
    print_and_write(report_of(findings, settings), out, as_json)
