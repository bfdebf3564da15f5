"""The experiments that reproduce a paper and write a report. They take the same options."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fogward_cli.options import AsJson
from fogward_cli.output.text import print_results, say, warn

if TYPE_CHECKING:
    from fogward_lab.experiments.shared.settings import ExperimentSettings
    from fogward_lab.report.document import LabReport

DATA = Path("../shared/data")  # beside the checkout, as its terms differ from ours

Out = Annotated[
    Path, typer.Option(metavar="FILE.html", help="The report. Its JSON is written beside it.")
]
Small = Annotated[
    bool, typer.Option("--small", help="A run of seconds, whose figures only show that it works.")
]
Seeds = Annotated[
    int | None,
    typer.Option(min=1, max=100, help="How many runs, if not the experiment's own number."),
]
Data = Annotated[Path, typer.Option(metavar="DIR", help="Holds a folder for each data set.")]


def bandits(
    out: Out = Path("bandits.html"),
    small: Small = False,
    seeds: Seeds = None,
    as_json: AsJson = False,
) -> None:
    """Run the HATS-RL paper's four policies, pooled and gradient boosting on its simulator.

    It needs no data, and runs five seeds in each of two worlds in about ten minutes.

    Example: fogward experiment bandits --out bandits.html
    """
    settings = _prepare(out, seeds, small, deep=False)
    from fogward_lab.experiments.bandits.experiment import SEEDS, run_bandits
    from fogward_lab.experiments.bandits.report import report_of

    if not (seeds or small):
        settings = replace(settings, seeds=SEEDS)
    _print_and_write(report_of(run_bandits(settings), settings), out, as_json)


def ddql(
    out: Out = Path("ddql.html"),
    small: Small = False,
    seeds: Seeds = None,
    data: Data = DATA,
    as_json: AsJson = False,
) -> None:
    """Train the DDQL paper's agent and its baselines on CICIDS2017, and test social context.

    It reads cicids2017/. Where they exist, it also reads cicids2017/improved/ and the labelled
    logs in iot23/ and stratosphere/. It runs one seed, and five of the tuned agent, in about
    twelve minutes.

    Example: fogward experiment ddql --data ~/data --out ddql.html
    """
    settings = _prepare(out, seeds, small, deep=True)
    from fogward_lab.experiments.ddql.experiment import read_releases, run_ddql
    from fogward_lab.experiments.ddql.report import report_of
    from fogward_lab.experiments.ddql.social_context import read_captures

    releases, captures = read_releases(data, small), read_captures(data)
    if not captures:
        warn(f"{data} has no two labelled logs, so social context is tested only in simulation")
    _print_and_write(report_of(run_ddql(releases, captures, settings), settings), out, as_json)


def transformer(
    out: Out = Path("transformer.html"),
    small: Small = False,
    seeds: Seeds = None,
    data: Data = DATA,
    as_json: AsJson = False,
) -> None:
    """Train the Transformer's three forms and their baselines on NSL-KDD and IoTID20.

    It reads nsl-kdd/KDDTrain+.txt, nsl-kdd/KDDTest+.txt and iotid20/, and runs one seed.

    Example: fogward experiment transformer --data ~/data --out transformer.html
    """
    settings = _prepare(out, seeds, small, deep=True)
    from fogward_lab.experiments.transformer.experiment import read_tables, run_transformer
    from fogward_lab.experiments.transformer.report import report_of

    findings = run_transformer(read_tables(data, small), settings)
    _print_and_write(report_of(findings, settings), out, as_json)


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
    settings = _prepare(out, seeds, small, deep=True)
    from fogward_lab.datasets.extra import require_deep_extra

    require_deep_extra("mealpy")
    from fogward_lab.experiments.hybrid.experiment import read_tables, run_hybrid
    from fogward_lab.experiments.hybrid.report import report_of

    findings = run_hybrid(*read_tables(data, small), settings)
    _print_and_write(report_of(findings, settings), out, as_json)


def _prepare(out: Path, seeds: int | None, small: bool, deep: bool) -> "ExperimentSettings":
    """Refuses now what would otherwise fail after the run, and returns the run's settings."""
    from fogward_lab.datasets.extra import require_deep_extra, require_lab_extra

    if deep:
        require_deep_extra()
    require_lab_extra()
    from fogward_lab.experiments.shared.settings import ExperimentSettings
    from fogward_lab.report.document import check_out

    check_out(out)
    return ExperimentSettings(seeds or 1, small, warn)


def _print_and_write(report: "LabReport", out: Path, as_json: bool) -> None:
    """Prints the report and then writes it, so that a full disk does not cost the result."""
    from fogward_lab.report.document import json_beside, to_json, write

    if as_json:
        print(to_json(report))
    else:
        print_results([report.main])
        say(f"{report.summary} {report.notice}".strip())
    write(report, out)
    if not as_json:
        say(f"Wrote {out} and {json_beside(out)}.")
