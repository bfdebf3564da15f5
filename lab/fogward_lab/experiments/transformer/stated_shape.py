"""The paper's stated 12 layers of width 128, on as much of NSL-KDD as a processor has time for."""

from dataclasses import dataclass, replace

from fogward_lab.datasets.table import Table
from fogward_lab.deep.transformer import PRESETS, Transformer
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import ClassificationTask, make_baselines, split_parts
from fogward_lab.preprocessing import split

STATED, SHALLOW = "transformer-paper", "default shape, trained alike"
SHARE = 0.1  # of KDDTrain+ and of KDDTest+
PAPER_EPOCHS, PAPER_TRAINING_SHARE = 100, 0.8

# Small batches, because so few rows must still give some hundreds of steps.
SCHEDULE = replace(PRESETS["paper"][1], epochs=5, rows=(4_096, 4_096), batch=32)
_SMALL_SCHEDULE = replace(SCHEDULE, epochs=1, rows=(4, 4))
_SMALL_ROWS = 40


@dataclass(frozen=True, slots=True)
class StatedShapeResults:
    """The binary results on a sample of KDDTrain+, and the same models' on one of KDDTest+."""

    random: ClassificationTask
    official: ClassificationTask
    full_hours: float  # of processor time for the paper's epochs on all rows, at this run's pace

    @property
    def parameters(self) -> int:
        return self.random.results[STATED].parameters or 0


def run_stated_shape(
    kdd_train: Table, kdd_test: Table, settings: ExperimentSettings
) -> StatedShapeResults:
    random = ClassificationTask("A sample of NSL-KDD, binary")
    official = ClassificationTask("A sample of KDDTest+, binary")
    small = settings.small
    schedule = _SMALL_SCHEDULE if small else SCHEDULE
    for seed in range(settings.seeds):
        sample, unknown = (
            split(table, (_SMALL_ROWS / len(table) if small else SHARE,), seed)[0]
            for table in (kdd_train, kdd_test)
        )
        parts = split_parts(sample, seed, small)
        stated, shallow, default = Transformer(STATED), Transformer(), Transformer()
        stated.threads = 1  # more would add their waiting to the processor time
        stated.schedule = shallow.schedule = schedule
        shallow.shape = replace(shallow.shape, bins=stated.shape.bins)
        if small:
            default.schedule = schedule
        learners = {STATED: stated, SHALLOW: shallow, default.name: default}
        for name, learner in (learners | make_baselines(["boosting"], small)).items():
            random.train_and_score(name, learner, parts, seed, settings)
            official.score(name, learner, [*parts[:2], unknown])
    seconds = random.results[STATED].training_seconds or 0.0
    full_rows = PAPER_EPOCHS * PAPER_TRAINING_SHARE * len(kdd_train)
    hours = seconds * full_rows / (schedule.epochs * schedule.rows[0]) / 3600
    return StatedShapeResults(random, official, hours)
