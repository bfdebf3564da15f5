"""`fogward experiment bandits` and `fogward experiment ddql`."""

from pathlib import Path

from fogward_cli.options import AsJson
from fogward_cli.papers import DATA, Data, Out, Seeds, Small, deliver, prepare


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
    prepare(out)
    from fogward_cli.control.layout import complain
    from fogward_lab.experiments.bandits.experiment import SEEDS, run_bandits
    from fogward_lab.experiments.bandits.report import report_of
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or (1 if small else SEEDS), small, complain)
    deliver(report_of(run_bandits(settings), settings), out, as_json)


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
    prepare(out, deep=True)
    from fogward_cli.control.layout import complain
    from fogward_lab.experiments.ddql.experiment import read_releases, run_ddql
    from fogward_lab.experiments.ddql.report import report_of
    from fogward_lab.experiments.ddql.social_context import read_captures
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or 1, small, complain)
    releases, captures = read_releases(data, small), read_captures(data)
    if not captures:
        complain(f"{data} has no two labelled logs, so social context is tested only in simulation")
    deliver(report_of(run_ddql(releases, captures, settings), settings), out, as_json)
