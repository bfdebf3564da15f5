"""`fogward experiment transformer` and `fogward experiment hybrid`."""

from pathlib import Path

from fogward_cli.options import AsJson
from fogward_cli.papers import DATA, Data, Out, Seeds, Small, deliver, prepare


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
    prepare(out, deep=True)
    from fogward_cli.control.layout import complain
    from fogward_lab.experiments.shared.settings import ExperimentSettings
    from fogward_lab.experiments.transformer.experiment import read_tables, run_transformer
    from fogward_lab.experiments.transformer.report import report_of

    settings = ExperimentSettings(seeds or 1, small, complain)
    findings = run_transformer(read_tables(data, small), settings)
    deliver(report_of(findings, settings), out, as_json)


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
    prepare(out, deep=True)
    from fogward_cli.control.layout import complain
    from fogward_lab.experiments.hybrid.experiment import read_tables, run_hybrid
    from fogward_lab.experiments.hybrid.report import report_of
    from fogward_lab.experiments.shared.settings import ExperimentSettings

    settings = ExperimentSettings(seeds or 1, small, complain)
    findings = run_hybrid(*read_tables(data, small), settings)
    deliver(report_of(findings, settings), out, as_json)
