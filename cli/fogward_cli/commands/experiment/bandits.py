"""`fogward experiment bandits`."""

from pathlib import Path

from fogward_cli.commands.experiment.reporting import (
    Out,
    Seeds,
    Small,
    check_requirements,
    print_and_write,
)
from fogward_cli.options import AsJson
from fogward_cli.output.text import warn


def bandits(
    out: Out = Path("bandits.html"),
    small: Small = False,
    seeds: Seeds = None,
    as_json: AsJson = False,
) -> None:
    """Run the HATS-RL paper's four policies, pooled and gradient boosting on its simulator.

    It needs no data, and runs five seeds in about five minutes.

    Example: fogward experiment bandits --out bandits.html
    """
    check_requirements(out)
    from fogward_lab.experiments.bandits.experiment import SEEDS, run_bandits
    from fogward_lab.experiments.bandits.report import report_of
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or (1 if small else SEEDS), small, warn)
    print_and_write(report_of(run_bandits(settings), settings), out, as_json)
