"""The learner `hybrid`: Deep Maxout and a DBN on the paper's features, their scores averaged.

It follows "Deep hybrid model for attack detection in IoT-fog architecture with improved feature set
and optimal training", section 3. The other modules call that the hybrid paper.
"""

import copy
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fogward_lab.deep.dbn import Dbn
from fogward_lab.deep.hybrid_features import HybridFeatures
from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.maxout import DeepMaxout, refine
from fogward_lab.deep.swarms.bmujfo import bmujfo
from fogward_lab.deep.training import TrainingSchedule, outputs, train
from fogward_lab.learning.protocol import Lesson


@dataclass(frozen=True, slots=True)
class HybridDesign:
    """The hybrid's sizes and training, and which of the paper's features it uses."""

    widths: tuple[int, ...]  # of the hidden layers, in both halves
    schedule: TrainingSchedule  # the Maxout's; the DBN's sigmoids take a higher rate
    rbm_steps: int  # for each layer
    rounds: int  # of BMUJFO
    improved_scaling: bool = True
    derived_features: bool = True


PRESETS = {
    "hybrid": HybridDesign(
        (128, 64), TrainingSchedule(30, 0.003, balance=0), rbm_steps=500, rounds=50
    ),
    "hybrid-small": HybridDesign(
        (32, 16), TrainingSchedule(8, 0.01, balance=0), rbm_steps=100, rounds=10
    ),
}
_DBN_RATE = 3


class MeanEnsemble(nn.Module):
    """Networks on shared features. Its logits are the logarithm of their mean probabilities."""

    def __init__(self, features: nn.Module, *halves: nn.Module) -> None:
        super().__init__()
        self.features, self.halves = features, nn.ModuleList(halves)

    def forward(self, rows: Tensor) -> Tensor:
        features = self.features(rows)
        each = torch.stack([half(features).log_softmax(dim=1) for half in self.halves])
        return each.logsumexp(dim=0) - math.log(len(self.halves))


class Hybrid(DeepLearner):
    """Trains Deep Maxout and a DBN, refines the Maxout by BMUJFO, and averages the two.

    Set `design` before `fit` to depart from the preset. The parts are kept for the ablation.
    """

    def __init__(self, name: str = "hybrid") -> None:
        self.name = name
        self.design = PRESETS[name]

    def trained(self, lesson: Lesson) -> nn.Module:
        design, tell = self.design, lesson.progress
        self.features = HybridFeatures(
            self.layout, lesson, design.improved_scaling, design.derived_features
        )
        lesson = replace(
            lesson,
            features=outputs(self.features, lesson.features).numpy(),
            validation_features=outputs(self.features, lesson.validation_features).numpy(),
        )
        sizes = lesson.features.shape[1], design.widths, len(lesson.classes)

        self.unrefined = DeepMaxout(*sizes)
        first_half = replace(lesson, progress=lambda done: tell(0.5 * done))
        self.history = train(self.unrefined, first_half, design.schedule)

        self.dbn = Dbn(*sizes)
        self.dbn.pretrain(lesson.features, design.rbm_steps)
        second_half = replace(lesson, progress=lambda done: tell(0.55 + 0.4 * done))
        faster = replace(design.schedule, rate=_DBN_RATE * design.schedule.rate)
        train(self.dbn, second_half, faster)

        self.maxout = copy.deepcopy(self.unrefined)
        held_out = lesson.validation_features, lesson.validation_targets
        if len(lesson.validation_targets):
            refine(self.maxout, *held_out, bmujfo, design.rounds, lesson.seed)
        return MeanEnsemble(self.features, self.maxout, self.dbn)
