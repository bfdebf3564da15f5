"""A model file, as a learner that is trained already."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.onnx.runner import OnnxRunner
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.models.model_file import ModelFile, model_bytes, read_model
from fogward_core.models.preprocessing import Step
from fogward_core.models.schema import Schema
from fogward_lab.datasets.loading import with_columns
from fogward_lab.datasets.table import Table
from fogward_lab.learning.classes import BINARY
from fogward_lab.learning.protocol import Learner, Lesson
from fogward_lab.learning.streaming import frozen_probabilities
from fogward_lab.preprocessing import preprocessed


@dataclass(frozen=True, slots=True, eq=False)
class _StoredPreprocessing:
    schema: Schema
    steps: tuple[Step, ...]
    names: list[str]

    def __call__(self, table: Table) -> Array:
        rows = with_columns(table, self.schema.columns, self.schema.categories)
        return preprocessed(rows, self.schema, self.steps)


class SavedLearner(Learner):
    """A learner that runs a model file, and cannot be trained again.

    Without `multiclass`, a model of many classes only tells benign from attack.
    """

    def __init__(self, model: ModelFile, name: str, multiclass: bool = False) -> None:
        self.model, self.name = model, name
        attacks = tuple(np.array(model.classes)[model.attacks].tolist())
        self.binary_only = attacks == BINARY[1:]
        self.classes = (BINARY[0], *attacks) if multiclass else BINARY
        places = model.attacks.cumsum() if multiclass else 1
        self._merging = np.eye(len(self.classes))[np.where(model.attacks, places, 0)]
        width = model.preprocess(np.zeros((1, len(model.schema.columns)))).shape[1]
        names = list(map(str, range(width)))
        self.preprocessing = _StoredPreprocessing(model.schema, model.steps, names)
        if model.graph:
            self._runner = OnnxRunner(model)
        else:
            self._detector = make_detector(model.detector, width, prior=model.prior or None)
            self._detector.load(model.state)

    @classmethod
    def read(cls, path: Path, multiclass: bool = False) -> "SavedLearner":
        model = read_model(path)
        try:
            return cls(model, str(path), multiclass)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def require_schema(self, table: Table, dataset: str) -> None:
        """Refuses a table that lacks the features on which the model was trained."""
        schema = self.model.schema
        origin = self.model.notes.get("dataset", "another data set")
        problem = f"{self.name} was trained on other features ({origin}) than these of {dataset}"
        if lacking := [name for name in schema.columns if name not in table.features]:
            more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
            raise InputError(f"{problem}, which lack {', '.join(map(ascii, lacking[:3]))}{more}")
        if words := set(schema.columns) & set(table.texts) - set(schema.categories):
            raise InputError(f"{problem}, where {min(words)!r} holds words and not numbers")
        if (schema.feature_version or 0) > (table.feature_version or 0):
            raise InputError(f"{problem}: it needs version {schema.feature_version} of a gateway's")

    def require_ability(self, multiclass: bool = False, saving: bool = False) -> None:
        if saving:
            raise InputError(f"{self.name} is saved already")
        super().require_ability(multiclass)

    def learn(self, lesson: Lesson) -> None:
        raise InputError(f"{self.name} is a model file, and is trained already")

    def probabilities(self, features: Array) -> Floats:
        if self.model.graph:
            return self._runner(features) @ self._merging
        return frozen_probabilities(self._detector, self.model.state, features)

    def size_bytes(self) -> int:
        return len(model_bytes(self.model))
