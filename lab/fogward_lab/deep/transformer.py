"""The learner `transformer`. Its name picks form and preset: `transformer-decoder-small`.

It follows "Novel transformer-based model for NID in fog computing environment".

>>> from fogward_lab.datasets.table import Table
>>> import pandas as pd
>>> rows = pd.DataFrame({"bytes": [60.0, 9000.0] * 20, "protocol": "udp"})
>>> labels = pd.Series(["benign", "flood"] * 20).to_numpy(object)
>>> table = Table(rows, labels, labels == "flood", labels)
>>> learner = Transformer("transformer-small")
>>> learner.schedule = TrainingSchedule(epochs=2, rate=0.01)
>>> learner.fit(table, table).predict(table.head(2)).argmax(axis=1)
array([0, 1])
"""

import torch
from torch import nn

from fogward_core.arrays import Array, Floats
from fogward_core.errors import InputError
from fogward_lab.deep.attention import FeatureTransformer, TransformerShape
from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.registry import TRANSFORMERS
from fogward_lab.deep.training import CHUNK_ROWS, TrainingSchedule, as_tensor, train
from fogward_lab.learning.protocol import Lesson

MAX_TOKENS = 256  # attention's time and memory grow with their square
PRESETS = {
    "default": (
        TransformerShape(width=64, heads=4, layers=2, hidden=144, bins=32),
        TrainingSchedule(10, 0.002),
    ),
    "small": (
        TransformerShape(width=16, heads=2, layers=2, hidden=32, bins=8),
        TrainingSchedule(8, 0.01),
    ),
    "paper": (
        TransformerShape(width=128, heads=4, layers=12, hidden=512, bins=1),
        TrainingSchedule(100, 0.0003),
    ),
}


class Transformer(DeepLearner):
    """A Transformer that reads each feature of a flow as one token.

    Set `shape` or `schedule` before `fit` to depart from the preset.
    """

    def __init__(self, name: str = "transformer") -> None:
        self.name = name
        self.form, preset = TRANSFORMERS[name]
        self.shape, self.schedule = PRESETS[preset]
        if preset == "paper":
            self.threads = None

    def trained(self, lesson: Lesson) -> nn.Module:
        if (tokens := len(self.layout.features)) > MAX_TOKENS:
            raise InputError(
                f"{self.name} takes at most {MAX_TOKENS} features, and there are {tokens}; "
                "keep fewer with --mutual-information, --rfe or --pca"
            )
        self._network = FeatureTransformer(self.layout, lesson, self.shape, self.form)
        self.history = train(self._network, lesson, self.schedule)
        return self._network

    @property
    def token_names(self) -> list[str]:
        return self.layout.features

    def attention(self, features: Array) -> Floats:
        """For each preprocessed row, the share of attention that each feature got."""
        with self.running(), torch.no_grad():
            chunks = torch.split(as_tensor(features), CHUNK_ROWS)
            shares = [self._network.rollout(rows) for rows in chunks]
        return torch.cat(shares).double().numpy()
