"""The detectors `transformer` and `hybrid`, which run a network that the lab trained."""

from typing import ClassVar

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts, graded_verdicts
from fogward_core.detectors.bounds import bounded
from fogward_core.detectors.onnx.runner import ROWS_AT_ONCE, OnnxRunner
from fogward_core.errors import InputError
from fogward_core.features.scaling import CEILING
from fogward_core.models.model_file import ModelFile

LIMIT_FROM, BLOCK_FROM = 0.5, 0.9  # the probability of an attack of any class
_MIN_PROBABILITY = float(np.finfo(np.float32).tiny)


class OnnxDetector:
    """A detector that runs the ONNX graph of a model file, and learns nothing on a node.

    Making one raises InputError unless the graph passes a trial run.
    """

    drift_alarms: ClassVar[int] = 0

    def __init__(self, name: str, model: ModelFile) -> None:
        self.name = name
        self.model = model
        self.dimension = len(model.schema.columns)
        self.unjudged = 0  # flows that were allowed because the graph failed on their batch
        self.failure = ""  # the latest reason for that
        self._runner = OnnxRunner(model, on_gateway=True)
        self._sides = np.column_stack([~model.attacks, model.attacks]).astype(float)
        trial = trial_rows(self.dimension)
        self._runner.try_out(model.preprocess(trial))

    def decide(self, features: Floats) -> Verdicts:
        benign, attack = self._probabilities(features).T
        # Log-odds still rank the flows whose probability has rounded to 1.
        score = np.log(attack) - np.log(benign)
        return graded_verdicts(attack, LIMIT_FROM, BLOCK_FROM, score)

    def belief(self, features: Floats) -> Floats:
        return self._probabilities(features)[:, 1]

    def taught(self, features: Floats) -> Mask:
        return np.full(len(features), self.model.from_real_labels)

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        pass

    def save(self) -> Tensors:
        """Only what it is, since all that it knows is in the model file."""
        return {self.name: np.zeros(self.dimension, bool)}

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())

    def _probabilities(self, features: Floats) -> Floats:
        """The probabilities of benign and of attack.

        A graph that fails must neither stop the agent nor accuse anybody, so its flows are benign.
        """
        matrix = self.model.preprocess(bounded(features[:, : self.dimension]))
        both = np.empty((len(matrix), 2))
        for start in range(0, len(matrix), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            try:
                both[rows] = self._runner(matrix[rows]) @ self._sides
            except InputError as error:
                both[rows], self.failure = (1, 0), str(error)
                self.unjudged += len(both[rows])
        return both.clip(_MIN_PROBABILITY, 1)


def trial_rows(dimension: int) -> Floats:
    """One batch across the features' range: its two far corners, others, and points within."""
    rows = np.random.default_rng(0).uniform(-0.25, CEILING + 0.25, (ROWS_AT_ONCE, dimension))
    rows[0], rows[1] = 0, CEILING
    return rows.clip(0, CEILING)
