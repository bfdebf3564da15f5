"""A FedAvg update in the form that travels, and the tests that come before the average."""

import hashlib
from collections.abc import Mapping

import numpy as np

from fogward_core.arrays import Array, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.trust import Trust, ValidationSet
from fogward_core.errors import InputError

MAX_PARAMETER = 1e4
MAX_SAMPLES = 1e12


def starter_of(name: str, model: FedAvgModel, prior: Tensors | None) -> Array:
    """The parameters from which every node begins: the prior's, or else untrained ones."""
    if prior is None:
        return model.untrained()
    require_like({key: prior[key] for key in prior if key == name}, {name: model.untrained()})
    return prior[name]


def space_of(starter: Array, dimension: int) -> str:
    """A fingerprint of the starter. Parameters can be averaged only if they grew from the same."""
    return hashlib.sha256(starter.tobytes() + dimension.to_bytes(4)).hexdigest()[:8]


def pack(contribution: Contribution, era: int) -> Tensors:
    """An update as tensors. `era` counts the keys revoked when it last left the starter."""
    return {
        "parameters": contribution.parameters.copy(),
        "samples": np.array([contribution.samples], np.float64),
        "era": np.array([era], np.int64),
    }


def unpack(tensors: Tensors, starter: Array) -> tuple[Contribution, int]:
    """An update and its era. Raises InputError unless the tensors could be this model's."""
    require_like(tensors, pack(Contribution(starter, 0), 0))
    require_within(tensors, "parameters", -MAX_PARAMETER, MAX_PARAMETER)
    require_within(tensors, "samples", 0, MAX_SAMPLES)
    contribution = Contribution(tensors["parameters"], float(tensors["samples"][0]))
    if 0 < contribution.samples < 1:  # times a trust, that could round to no weight at all
        raise InputError("samples should be at least 1, or else 0")
    return contribution, int(tensors["era"][0])


def validate_updates(
    model: FedAvgModel, validation: ValidationSet, offered: Mapping[str, Array], starter: Array
) -> dict[str, Trust]:
    """The trust that each origin's parameters earn on the validation set.

    The starter is the reference, as liars could lead the present model astray by degrees.
    """
    margins = model.margins(np.stack([starter, *offered.values()]), validation.features)
    reference, *errors = (validation.errors(each > model.limit_from) for each in margins)
    return validation.grade(dict(zip(offered, errors, strict=True)), reference)
