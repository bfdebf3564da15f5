"""The features of simulated traffic, as a real node computes them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.features.context import CONTEXT
from fogward_core.features.scaling import SCALES
from fogward_core.node import Node
from fogward_generator.traffic.attacks import BENIGN, FIRST_QUIET, RANDOM
from fogward_generator.traffic.reporting import sensor_reports
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite

SECONDS = 5400.0
REPORTS_AT_ONCE = 1024  # it sways the features of crowded hosts, and so which rows are drawn
DEPARTURE_BIAS = 3.0


class DescribedReports(NamedTuple):
    """The reports of a simulated site, one a row."""

    features: Array  # float32
    kind: Array  # an index into KINDS
    chance: Floats  # how much a sample of that kind should favour the row


class _Recorder:
    """A detector that keeps the features that it is shown, and flags the rows it was told to."""

    name: ClassVar[str] = "recorder"
    drift_alarms = 0

    def __init__(self, flagged: Mask) -> None:
        self.shown: list[Array] = []
        self._flagged = flagged

    def decide(self, features: Floats) -> Verdicts:
        self.shown.append(features.astype(np.float32))
        flagged, self._flagged = np.split(self._flagged, [len(features)])
        action = np.where(flagged, Action.BLOCK, Action.ALLOW).astype(np.uint8)
        return Verdicts(action, flagged.astype(float), flagged.astype(float))

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        pass

    def save(self) -> Tensors:
        return {}

    def load(self, state: Tensors) -> None:
        pass


def with_names(
    records: FlowBatch, names: Sequence[NameRecord]
) -> Iterator[FlowBatch | list[NameRecord]]:
    """Yields the reports in batches, each after the names up to its time, which are in order."""
    times, told = np.array([name.at for name in names]), 0
    for first in range(0, len(records), REPORTS_AT_ONCE):
        part = records[first : first + REPORTS_AT_ONCE]
        due = max(int(times.searchsorted(part.observed.max(), side="right")), told)
        yield list(names[told:due])
        yield part
        told = due


def describe(records: FlowBatch, names: Sequence[NameRecord], flagged: Mask | None = None) -> Array:
    """Returns each report's features at a new node.

    By default the node's model flags nothing, so only the behaviours keep an attack out of its
    device's profile, as on a gateway that has had no label. `flagged` stands for a taught model.
    """
    recorder = _Recorder(np.zeros(len(records), bool) if flagged is None else flagged)
    node = Node("generator", recorder)
    for batch in with_names(records, names):
        if isinstance(batch, FlowBatch):
            node.judge(batch)
        else:
            node.observe_names(batch)
    return np.concatenate(recorder.shown)


def describe_site(
    number: int, seed: int, attacks: Sequence[str], random: np.random.Generator, *, taught: bool
) -> DescribedReports:
    """Simulates one site with each of `attacks`. A `taught` node flags exactly the loud ones.

    Each flow has the same chance, however often it is reported. But most benign flows are routine,
    and a model has more to learn from those that depart from their device's habit.
    """
    # Some attacks are under way from the first second, before their host has any past.
    starts = random.uniform(-0.1, 0.85, len(attacks)).clip(0) * SECONDS
    order = random.permutation(attacks).tolist()
    bursts = [PlannedBurst(name, at, SECONDS) for name, at in zip(order, starts, strict=True)]
    traffic = SimulatedSite(number, seed).traffic(0, SECONDS, bursts)
    reports = sensor_reports(number, traffic.flows)
    kind = traffic.kind[reports.flow]
    loud = (kind != BENIGN) & ((kind < FIRST_QUIET) | (kind == RANDOM))
    features = describe(reports.records, traffic.names, loud if taught else None)
    share_of_flow = 1 / np.bincount(reports.flow)[reports.flow]
    chance = share_of_flow * np.where(kind == BENIGN, _unusualness(features), 1)
    return DescribedReports(features, kind, chance)


def measure(features: Array, name: str) -> Array:
    """One column of the features, back in its natural unit."""
    small, large = SCALES[name]
    values: Array = small * np.expm1(features[:, CONTEXT.index(name)] * np.log1p(large / small))
    return values


def _unusualness(features: Array) -> Floats:
    busy_as_ever = 1 + measure(features, "usual_to_peer") / 20
    departure = np.maximum(measure(features, "excess_flows"), measure(features, "new_peer"))
    unusualness: Floats = (1 + DEPARTURE_BIAS * departure.clip(0, 1)) / busy_as_ever
    return unusualness
