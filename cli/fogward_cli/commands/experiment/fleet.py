"""`fogward experiment fleet` and `fogward experiment liars`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fogward_cli.commands.experiment.papers import DATA
from fogward_cli.options import AsJson
from fogward_cli.output.text import print_results, warn
from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_lab.experiments.fleet.trials import FleetTraffic

NO_PRIOR = "nsl-kdd-no-prior"

Data = Annotated[Path, typer.Option(metavar="DIR", help="Holds nsl-kdd/KDDTrain+.txt.")]
Seeds = Annotated[int, typer.Option(min=1, max=100, help="How many runs of each.")]
Detectors = Annotated[
    list[str] | None, typer.Option("--detector", metavar="NAME", help="Only this one. Repeatable.")
]


def fleet(
    data: Data = DATA,
    seeds: Seeds = 5,
    detectors: Detectors = None,
    scale: Annotated[bool, typer.Option(help="Also simulate 8, 64 and 256 nodes.")] = True,
    as_json: AsJson = False,
) -> None:
    """Compare ways of sharing among 8 simulated nodes that each meet other attacks.

    It takes about ten minutes on two cores.

    Example: fogward experiment fleet --seeds 1 --detector pooled --no-scale
    """
    from fogward_lab.experiments.fleet.experiment import DETECTORS, run_fleet
    from fogward_lab.experiments.fleet.scale import run_scale
    from fogward_lab.experiments.fleet.tables import fleet_tables, scale_table
    from fogward_lab.experiments.fleet.trials import seeds_for

    chosen = _chosen(detectors, DETECTORS)
    found: dict[str, Any] = {}
    for key, traffic in _traffics(["demo"], data).items():
        found[key] = trials = run_fleet(traffic, chosen, seeds_for(seeds))
        if not as_json:
            print_results(fleet_tables(traffic.title, trials))
    if scale:
        found["scale"] = run_scale(seeds=seeds_for(seeds))
        if not as_json:
            print_results([scale_table(found["scale"])])
    if as_json:
        print(json.dumps(found, default=asdict))


def liars(
    data: Data = DATA,
    seeds: Seeds = 5,
    detectors: Detectors = None,
    every_lie: Annotated[
        bool, typer.Option(help="Show every lie, and not only the worst.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure the trust in honest, different and lying nodes, and what 3 liars of 8 cost.

    Six lies are plain, and four adapt to the test. It takes about half an hour on two cores. Unless
    it is named, ddql runs only on the first traffic, which has the default settings, and the last.

    Example: fogward experiment liars --seeds 1 --detector pooled
    """
    from fogward_lab.experiments.fleet.trials import seeds_for
    from fogward_lab.experiments.liars.experiment import DETECTORS, run_liars
    from fogward_lab.experiments.liars.tables import liars_table

    chosen, found = _chosen(detectors, DETECTORS), {}
    traffics = _traffics(["starter", "demo"], data)
    if "nsl-kdd" in traffics:
        traffics[NO_PRIOR] = traffics["nsl-kdd"]
    for key, traffic in traffics.items():
        with_ddql = detectors or key in ("generator-starter", NO_PRIOR)
        names = [name for name in chosen if with_ddql or name != "ddql"]
        found[key] = trials = run_liars(traffic, names, seeds_for(seeds), key != NO_PRIOR)
        if not as_json:
            title = traffic.title + ", with no prior" * (key == NO_PRIOR)
            print_results([liars_table(title, trials, every_lie)])
    if as_json:
        print(json.dumps(found, default=asdict))


def _chosen(asked: list[str] | None, known: Sequence[str]) -> list[str]:
    for name in asked or ():
        if name not in known:
            raise InputError(f"--detector takes {', '.join(known)} here, not {name!r}")
    return [name for name in known if not asked or name in asked]


def _traffics(priors: list[str], data: Path) -> dict[str, "FleetTraffic"]:
    from fogward_lab.datasets.extra import require_lab_extra
    from fogward_lab.experiments.fleet.trials import GeneratorTraffic, NslKddTraffic

    traffics: dict[str, FleetTraffic] = {
        f"generator-{prior}": GeneratorTraffic(prior) for prior in priors
    }
    if not (path := min((data / "nsl-kdd").glob("KDDTrain+.txt*"), default=None)):
        warn(f"left out NSL-KDD: there is no {data / 'nsl-kdd' / 'KDDTrain+.txt'}")
        return traffics
    require_lab_extra()
    from fogward_lab.datasets.nsl_kdd import read_nsl_kdd

    read_nsl_kdd(path)  # now, so that a bad file costs no minutes
    return traffics | {"nsl-kdd": NslKddTraffic(path)}
