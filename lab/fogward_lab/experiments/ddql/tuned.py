"""The agent with all three of the paper's feature selections and a better start, on several seeds.

Its settings were chosen on the validation rows of another seed.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.ddql.agent import SMALL_EPISODES, PaperAgent
from fogward_lab.experiments.ddql.splits import random_parts
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import ClassificationTask
from fogward_lab.learning.protocol import Lesson
from fogward_lab.learning.registry import make_learner
from fogward_lab.preprocessing import Recipe

TUNED = "tuned ddql"
MIN_SEEDS, TUNED_EPISODES = 5, 100
SELECTED = 60, 40, 35  # columns that mutual information leaves, then RFE, and then sequential
_SMALL_SELECTED = 6, 4, 3
_MIN_DEVIATION = 0.01  # or a component that is only rounding error would be magnified


@dataclass(frozen=True, slots=True)
class TunedResults:
    """The tuned agent beside boosting. The counts are by class, and summed over the seeds."""

    task: ClassificationTask
    trained: Counter[str] = field(default_factory=Counter)
    tested: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)


class TunedAgent(PaperAgent):
    """The paper's agent with an optimistic start, on components of equal deviation.

    PCA leaves them a hundred times apart, and the small ones are slow to learn from.
    """

    def __init__(self, recipe: Recipe, episodes: int) -> None:
        super().__init__(recipe, episodes, optimistic=True)

    def learn(self, lesson: Lesson) -> None:
        self._unit = lesson.features.std(axis=0).clip(_MIN_DEVIATION)
        training, validation = lesson.features / self._unit, lesson.validation_features / self._unit
        super().learn(replace(lesson, features=training, validation_features=validation))

    def probabilities(self, features: Array) -> Floats:
        return super().probabilities(features / self._unit)


def run_tuned(table: Table, settings: ExperimentSettings) -> TunedResults:
    small, results = settings.small, TunedResults(ClassificationTask("CICIDS2017, original"))
    counts = np.minimum(_SMALL_SELECTED if small else SELECTED, table.features.shape[1])
    informative, eliminated, kept = counts.tolist()
    recipe = Recipe("log", informative, eliminated, sequential=kept, pca=kept, smote=True)
    for seed in range(max(settings.seeds, 2 if small else MIN_SEEDS)):
        training, _, test = parts = random_parts(table, seed)
        agent = TunedAgent(recipe, SMALL_EPISODES if small else TUNED_EPISODES)
        boosting = make_learner("boosting")
        boosting.recipe = replace(boosting.recipe, smote=True)
        for name, learner in {TUNED: agent, "boosting": boosting}.items():
            results.task.train_and_score(name, learner, parts, seed, settings)
        results.trained.update(training.classes)
        results.tested.update(test.classes)
        results.wrong.update(test.classes[agent.predict(test).argmax(axis=1) != test.attack])
    return results
