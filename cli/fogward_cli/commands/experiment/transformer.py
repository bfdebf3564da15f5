"""`fogward experiment transformer`."""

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
    check_requirements(out, deep=True)
    from fogward_lab.experiments.shared.settings import ExperimentSettings
    from fogward_lab.experiments.transformer.experiment import read_tables, run_transformer
    from fogward_lab.experiments.transformer.report import report_of

    settings = ExperimentSettings(seeds or 1, small, warn)
    findings = run_transformer(read_tables(data, small), settings)
    print_and_write(report_of(findings, settings), out, as_json)
