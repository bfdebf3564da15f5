"""Whether social context helps, on flows that have addresses.

The values are a gateway's own, from who it saw talk to whom. No address is a feature, but these
values can still stand in for one: an outside host has none, and a capture's one device has the
same role throughout. So only flows from local devices count, and whole captures are held out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fogward_lab.datasets.loading import GENERATOR, load
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.ddql.agent import SMALL_EPISODES, PaperAgent
from fogward_lab.experiments.ddql.splits import (
    capped,
    parts_with_test,
    random_parts,
    require_both_classes,
)
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import ClassificationTask
from fogward_lab.learning.registry import make_learner
from fogward_lab.preprocessing import Recipe

FLOW = (
    *("bytes", "packets", "interarrival", "duration", "src_bytes", "dst_bytes"),
    *("src_packet_size", "dst_packet_size", "src_packet_rate", "tcp", "icmp", "unanswered"),
)
SOCIAL = "peer_trust", "usual_to_peer", "peer_friends", "usual_peers", "host_callers"
STATES = {"without": FLOW, "with": FLOW + SOCIAL}
FOLDERS = "iot23", "stratosphere"
MAX_ROWS_PER_CAPTURE = 1000  # rows of a class, or one flood would be nearly all of the attacks
EPISODES = 150
TITLES = {
    "simulated": "Simulated sites, held out",
    "held_out": "Real captures, held out",
    "random": "Real captures, split at random",
}

_RECIPE = Recipe("min-max", smote=True)  # a gateway's features are logarithms already
_SITES, _SMALL_SITES = 0.5, 0.05  # of the generator's usual number


def read_captures(data: Path) -> list[Table]:
    """Two groups with no capture in common, or none if there are no labelled logs."""
    files = sorted(file for folder in FOLDERS for file in (data / folder).glob("[!.]*label*"))
    captures = [capped(_local(load("flows", file)), MAX_ROWS_PER_CAPTURE) for file in files]
    if len(captures) < 2:
        return []
    captures.sort(key=lambda capture: -capture.attack.sum())
    groups = [Table.joined(captures[first::2]) for first in (0, 1)]
    for group in groups:
        require_both_classes(group, f"half of the labelled logs under {data}")
    return groups


def run_social(
    groups: Sequence[Table], settings: ExperimentSettings
) -> dict[str, ClassificationTask]:
    tasks: dict[str, ClassificationTask] = {}
    episodes = SMALL_EPISODES if settings.small else EPISODES
    for seed in range(settings.seeds):
        for key, parts in _splits(groups, seed, settings.small):
            task = tasks.setdefault(key, ClassificationTask(TITLES[key]))
            for state, columns in STATES.items():
                seen = [replace(part, features=part.features[list(columns)]) for part in parts]
                for learner in (PaperAgent(_RECIPE, episodes), make_learner("boosting")):
                    learner.recipe = _RECIPE
                    task.train_and_score(f"{learner.name} {state}", learner, seen, seed, settings)
    return tasks


def _splits(groups: Sequence[Table], seed: int, small: bool) -> Iterator[tuple[str, list[Table]]]:
    options = Options(sample=_SMALL_SITES if small else _SITES)
    known, new = (_local(load(GENERATOR, options=options, seed=2 * seed + n)) for n in (0, 1))
    yield "simulated", parts_with_test(known, new, seed)
    if groups:
        one, other = groups
        yield "held_out", parts_with_test(one, other, seed)
        yield "held_out", parts_with_test(other, one, seed)
        yield "random", random_parts(Table.joined(groups), seed)


def _local(table: Table) -> Table:
    """The flows from local devices, with no feature version, as only some columns are used."""
    return replace(table, feature_version=None)[table.features["from_local"].to_numpy() > 0]
