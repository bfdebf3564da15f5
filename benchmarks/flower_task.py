"""Writes the rows and initial parameters of FOLDER/experiment.toml, for Flower's side to read."""

import sys
import tomllib
from pathlib import Path

import numpy as np

from fogward_lab.workbench.data import DataSource
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.fleets import FleetBuilder
from fogward_lab.workbench.partitions import deal


def write_task(folder: Path) -> None:
    experiment = Experiment.of(tomllib.loads((folder / "experiment.toml").read_text()))
    data = DataSource(experiment, tell=lambda _: None).split(experiment.seed)
    dealt = deal(experiment, data, experiment.seed)
    fleet = FleetBuilder(experiment, data, dealt, experiment.seed).federated()
    for number, node in enumerate(fleet.nodes):
        node.receive(0, fleet.deciders[node.name], fleet.now)
        # With our nodes' rows and seeds, Flower's clients draw the very same batches.
        training = node.detector.local_training()
        features, attack, _ = training.labelled
        assert len(attack) == len(node.share.rows)
        np.savez(folder / f"{number}.npz", features, attack.astype(np.float32), training.seed)
    np.savez(folder / "test.npz", *data.test)
    model = training.model
    np.savez(folder / "initial.npz", *model.shaped(model.untrained()))


if __name__ == "__main__":
    write_task(Path(sys.argv[1]))
