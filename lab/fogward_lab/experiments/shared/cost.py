"""What a model costs to run: its time in ONNX Runtime, and an estimate of its energy."""

import time
from dataclasses import dataclass

import numpy as np

from fogward_core.detectors.onnx.runner import OnnxRunner
from fogward_lab.datasets.table import Table
from fogward_lab.learning.protocol import Learner

MAX_TIMED_ROWS = 1024
WATTS = 5.0  # the gateway that the HATS-RL paper has in mind
ENERGY_NOTE = (
    f"Energy is an estimate: processor time on this machine, times {WATTS:g} W. "
    "A gateway's processor is slower."
)


def millijoules(milliseconds: float) -> float:
    """The energy of that much processor time at a stated power. It is never measured."""
    return WATTS * milliseconds


@dataclass(frozen=True, slots=True)
class OnnxCost:
    """A model's size, and its processor time with preprocessing in ONNX Runtime, on one thread."""

    alone_ms: float  # the median for a batch of one flow
    batched_ms: float  # for each flow, in the runner's own batches
    graph_bytes: int
    largest_difference: float  # from torch, in any probability


def measure_onnx(learner: Learner, table: Table) -> OnnxCost:
    model, table = learner.export(), table.head(MAX_TIMED_ROWS)
    run, encoded = OnnxRunner(model), model.schema.encode(table.features.__getitem__)
    marks = [time.process_time()]
    for row in encoded:
        run(model.preprocess(row[None]))
        marks.append(time.process_time())
    probabilities = run(model.preprocess(encoded))
    batched = (time.process_time() - marks[-1]) / len(table)
    difference = float(np.abs(probabilities - learner.predict(table)).max())
    alone = float(np.median(np.diff(marks)))
    return OnnxCost(1000 * alone, 1000 * batched, len(model.graph), difference)
