"""What `fogward train` and `fogward evaluate` ask of a detector. See docs/research.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self, runtime_checkable

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.errors import InputError
from fogward_core.models.model_file import ModelFile
from fogward_core.models.preprocessing import Step
from fogward_core.models.schema import Schema
from fogward_lab.datasets.table import Table
from fogward_lab.learning.classes import classes_of, targets
from fogward_lab.preprocessing import Preprocessing, Recipe, oversampled

Progress = Callable[[float], None]  # hears the share of the training that is done, from 0 to 1


def no_progress(done: float) -> None:
    """Progress that nobody watches."""


class Preprocessor(Protocol):
    """Fitted preprocessing, in the form that a model file holds."""

    @property
    def schema(self) -> Schema: ...

    @property
    def steps(self) -> tuple[Step, ...]: ...

    @property
    def names(self) -> list[str]:
        """The names of the matrix's columns."""

    def __call__(self, table: Table) -> Array:
        """A finite float32 row for each of the table's."""


@dataclass(frozen=True, slots=True, eq=False)
class Lesson:
    """The preprocessed rows that a learner trains on. A target indexes `classes`; 0 is benign."""

    features: Array
    targets: Ints
    validation_features: Array  # for choosing when to stop, and never for fitting
    validation_targets: Ints
    classes: tuple[str, ...]
    seed: int
    progress: Progress


class Learner(ABC):
    """A classifier that the lab can train, score, explain and save.

    A subclass gives `learn` and `probabilities`, which see only matrices. `fit` and `predict` take
    tables, and do the preprocessing that `recipe` describes. An instance is fitted once. With
    `graph` it can be saved for a gateway. It declares anything more that it can do by having the
    members of `Differentiable` or `Attending`.
    """

    name: str
    recipe = Recipe()  # set it before `fit` for other preprocessing
    binary_only = False

    classes: tuple[str, ...]
    preprocessing: Preprocessor

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    @abstractmethod
    def learn(self, lesson: Lesson) -> None:
        """Trains the model. Every class has a training row."""

    @abstractmethod
    def probabilities(self, features: Array) -> Floats:
        """For each preprocessed row, a column for each of `classes`. The highest is the verdict."""

    def prepare(self, training: Table, seed: int) -> Preprocessor:
        """Fits the preprocessing. `classes` is set by now."""
        return Preprocessing(training, self.recipe, targets(training, self.classes), seed)

    def size_bytes(self) -> int | None:
        """The size of the trained model, where that is known."""
        return None

    def graph(self) -> bytes:
        """`probabilities` in ONNX, with one float32 input and output of any number of rows."""
        raise InputError(f"{self.name} cannot be saved, as it gives no ONNX graph")

    def require_ability(self, multiclass: bool = False, saving: bool = False) -> None:
        """Refuses, before any time is spent, what this learner cannot do."""
        if multiclass and self.binary_only:
            raise InputError(
                f"{self.name} only tells benign from attack, so --multiclass is not for it"
            )
        if saving and (type(self).graph, type(self).export) == (Learner.graph, Learner.export):
            self.graph()

    def export(self) -> ModelFile:
        """The trained model, as `fogward train` writes it and an agent runs it."""
        return replace(self._without_model(), graph=self.graph())

    def _without_model(self) -> ModelFile:
        schema, steps = self.preprocessing.schema, self.preprocessing.steps
        return ModelFile(self.name, schema, self.classes, self.classes[:1], steps)

    def fit(
        self,
        training: Table,
        validation: Table,
        *,
        multiclass: bool = False,
        seed: int = 0,
        progress: Progress = no_progress,
    ) -> Self:
        """Fits the preprocessing on the training rows, and then the model."""
        self.require_ability(multiclass)
        self.classes = classes_of(training, multiclass)
        self.preprocessing = self.prepare(training, seed)
        rows = self.preprocessing(training), targets(training, self.classes)
        if self.recipe.smote:
            rows = oversampled(*rows, seed)
        wanted = targets(validation, self.classes)
        held_out = self.preprocessing(validation)[wanted >= 0], wanted[wanted >= 0]
        self.learn(Lesson(*rows, *held_out, self.classes, seed, progress))
        progress(1.0)
        return self

    def predict(self, table: Table) -> Floats:
        """`probabilities`, for rows as a loader gives them."""
        return self.probabilities(self.preprocessing(table))


@runtime_checkable
class Differentiable(Protocol):
    """A learner that has gradients, and so can be attacked by FGSM."""

    def gradient_signs(self, features: Array, targets: Ints) -> Floats:
        """Which way each number must move to raise the loss. It is zero for one-hot columns."""


@runtime_checkable
class Attending(Protocol):
    """A learner that can say how much attention it pays to each feature."""

    def token_names(self) -> list[str]:
        """The features, in the order of the columns of `attention`."""

    def attention(self, features: Array) -> Floats:
        """For each preprocessed row, the share of attention that each feature got."""
