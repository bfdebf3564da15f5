"""One node's part in a round of FedAvg."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.averaging import Contribution, clipped
from fogward_core.detectors.fedavg.model import FedAvgModel, training_options
from fogward_core.detectors.fedavg.rules.fedprox import checked_mu
from fogward_core.detectors.labelled_rows import LabelledRows

ATTACK_SHARE = 0.25  # of the rows drawn; a gateway fears a false alarm more than one missed flow
MIN_REHEARSAL_WEIGHT = 20.0  # so that a few labels do not get half of all the training
STEPS_TOWARD_OWN = 0.0, 0.25, 0.5, 0.75, 1.0
SLACK = np.array([0.03, 0.15])  # in the share of wrong verdicts: benign, attack


class PrivacyMechanism(Protocol):
    """Turns a node's labels into an update with differential privacy."""

    def release(
        self, model: FedAvgModel, base: Array, rows: LabelledRows, samples: int
    ) -> Contribution | None:
        """A private step from `base`, paid for from a budget. None if there is to be none now.

        `samples` counts the labels so far. It runs in a job's thread.
        """


@dataclass(frozen=True, slots=True, eq=False)
class LocalTraining:
    """One node's training for a round. It holds copies, so any thread can run it."""

    model: FedAvgModel
    labelled: LabelledRows
    rehearsed: LabelledRows  # the prior's flows, or a model forgets what it never meets here
    samples: int
    seed: int
    privacy: PrivacyMechanism | None

    def train(self, base: Array, proximal: float = 0.0) -> Array:
        """One round of training from `base`. `proximal` is the μ of FedProx."""
        if not len(self.labelled.weight):
            return base
        rows = with_rehearsal(self.labelled, self.rehearsed)
        options = training_options(self.model, checked_mu(proximal))
        trained = self.model.train(base, rows, np.random.default_rng(self.seed), **options)
        return np.asarray(base + clipped(trained - base, self.model.radius), np.float32)

    def adapt(self, shared: Array, trained: Array) -> Array:
        """The shortest step from `shared` toward `trained` that fits the labels here about as well.

        Training on one site's labels unlearns some of what the others taught.
        """
        features, attack, weight = self.labelled
        steps = np.stack([shared + share * (trained - shared) for share in STEPS_TOWARD_OWN])
        wrong = (self.model.margins(steps, features) > self.model.limit_from) != attack
        by_class = np.stack([weight * ~attack, weight * attack], axis=1)
        errors = wrong @ by_class / np.maximum(by_class.sum(axis=0), 1e-9)
        return np.asarray(steps[(errors <= errors[-1] + SLACK).all(axis=1).argmax()])

    def contribute(self, base: Array, proximal: float = 0.0) -> Contribution | None:
        """The update that may leave this node, which is a private one if privacy is on."""
        if not len(self.labelled.weight):
            return None
        if self.privacy:  # one step from `base`, where the proximal term has no gradient
            return self.privacy.release(self.model, base, self.labelled, self.samples)
        return Contribution(self.train(base, proximal), self.samples)


def with_rehearsal(labelled: LabelledRows, rehearsed: LabelledRows) -> LabelledRows:
    """Joins local rows with the prior's, which get at least half of each class's weight."""
    rows = LabelledRows(*map(np.concatenate, zip(labelled, rehearsed, strict=True)))
    is_rehearsed = np.arange(len(rows.weight)) >= len(labelled.weight)
    for attack, share in ((False, 1 - ATTACK_SHARE), (True, ATTACK_SHARE)):
        among = rows.attack == attack
        old, new = among & is_rehearsed, among & ~is_rehearsed
        rows.weight[old] = max(rows.weight[new].sum(), MIN_REHEARSAL_WEIGHT) / max(old.sum(), 1)
        rows.weight[among] *= share / (rows.weight[among].sum() or 1)
    return rows
