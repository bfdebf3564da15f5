"""The data set `flows`: labelled flow logs, as a gateway would have seen them."""

from pathlib import Path

import numpy as np

from fogward_agent.replay.node import Replay, read_files
from fogward_core.arrays import Array, Floats
from fogward_core.base.addresses import PRIVATE_RANGES
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.formats.files import Skipped
from fogward_core.models.priors import read_prior
from fogward_lab.datasets.flow_labels import BENIGN, classes_by_flow
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table, gateway_table


class _RecordingDetector(Pooled):
    """The default detector, which keeps the features that it is shown."""

    def __init__(self) -> None:
        super().__init__(DIMENSION, read_prior("starter"))
        self.shown: list[Array] = []

    def decide(self, features: Floats) -> Verdicts:
        self.shown.append(features.astype(np.float32))
        return super().decide(features)


def read_flow_log(path: Path, options: Options) -> Table:
    """Computes a log's features by replaying it through a new node.

    The node's habits follow its own verdicts. The labels are joined on afterwards, so they cannot
    shape a feature. Flows with no usable label give the others their context, and are then left
    out.
    """
    recorder, skips = _RecordingDetector(), 0
    skipped: list[Skipped] = []  # the first and the last

    def skip(line: Skipped) -> None:
        nonlocal skips
        if line.ends_file:
            raise InputError(line.reason)
        skips += 1
        skipped[1:] = [line]

    node = Replay(recorder, Site(options.local or PRIVATE_RANGES))
    ids = [step.flows.id for step in node.play(read_files([path], skip))]
    if skipped and not any(map(len, ids)):
        raise InputError(f"no flow can be read from {skipped[0]}")
    if skipped:
        options.tell(f"skipped {skips:,} of a log's lines, the last of them at {skipped[-1]}")
    if not (known := classes_by_flow(path)):
        raise InputError(
            f"{path}: no flow has a column `label` that begins with Benign, Normal, Malicious, "
            "Attack, Malware or Botnet"
        )
    classes = np.array([known.get(each, "") for each in np.concatenate(ids).tolist()], object)
    if unlabelled := int((classes == "").sum()):
        options.tell(f"{path}: left out {unlabelled:,} flows labelled neither benign nor an attack")
    kept = (classes != "") & (np.random.default_rng(0).random(len(classes)) < options.sample)
    features, classes = np.concatenate(recorder.shown)[kept], classes[kept]
    return gateway_table(features, classes, classes != BENIGN)
