"""The labelled flows that come with a prior, so that a node with no labels can test its peers."""

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors.labelled_rows import Rows
from fogward_core.errors import InputError

BENIGN = "benign"
PREFIX = "validation."
TRAINED = "trained-on attack"


def validation_flows(prior: Tensors | None, dimension: int) -> Tensors:
    """Rows of features by kind: BENIGN, or an attack's name."""
    kinds = {
        name.removeprefix(PREFIX): rows
        for name, rows in sorted((prior or {}).items())
        if name.startswith(PREFIX)
    }
    for kind, rows in kinds.items():
        if rows.shape[1:] != (dimension,) or not len(rows) or not np.isfinite(rows).all():
            raise InputError(f"{PREFIX}{kind} should hold finite rows of {dimension} features")
    return kinds


def as_prior_part(kinds: Tensors, trained_on: Rows) -> Tensors:
    """With some rows of a model's training, so that tests and rehearsal guard what it learned."""
    features, attack, _ = trained_on
    joined = dict(kinds)
    for kind, rows in ((BENIGN, features[~attack]), (TRAINED, features[attack])):
        if len(rows):
            joined[kind] = np.concatenate([kinds.get(kind, rows[:0]), rows], dtype=np.float16)
    return {PREFIX + kind: rows for kind, rows in joined.items()}


def as_rows(kinds: Tensors, dimension: int) -> Rows:
    features = np.concatenate([np.empty((0, dimension)), *kinds.values()], dtype=np.float32)
    attack = np.repeat([kind != BENIGN for kind in kinds], [len(rows) for rows in kinds.values()])
    return Rows(features, attack.astype(bool), np.ones(len(features)))
