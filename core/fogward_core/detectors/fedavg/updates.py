"""A FedAvg update in the form that travels, and the tests that come before the average."""

import hashlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.trust import Trust, ValidationSet, differs, median_errors, weight_at
from fogward_core.errors import InputError

MAX_PARAMETER = 1e4
MAX_SAMPLES = 1e12
# The shares of benign flows and of attacks that a model gets wrong add up to 1 if it guesses, or
# knows only one class, and to 2 if it has been taught the opposite.
MAX_IGNORANT_ERRORS = 1.5
SHARES_TRIED = 1.0, 0.5, 0.25  # of full weight, for a peer that may be ignorant
MAX_TIMES_MEDIAN_STEP = 2.0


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


class Together(NamedTuple):
    """What a node needs to try a peer together with the others."""

    shared: Array  # its last average, which is about what honest peers have trained from
    average: Callable[[Mapping[str, Trust]], Array]  # with that trust in each peer


def validate_updates(
    model: FedAvgModel,
    validation: ValidationSet,
    offered: Mapping[str, Array],
    starter: Array,
    together: Together | None = None,
) -> dict[str, Trust]:
    """The trust that each origin's parameters earn on the validation set.

    The starter is the reference, as liars could lead the present model astray by degrees.

    An honest peer rehearses the prior's flows, but may never have met those labelled here. If it
    errs on those only, and not on most of both classes, it may be ignorant. It then counts as far
    as the average stays within the tolerance, or does as well as the median peer.
    """

    def errors_of(*models: Array) -> list[Floats]:
        margins = model.margins(np.stack(models), validation.features)
        return [validation.errors(each > model.limit_from) for each in margins]

    reference, *alone = errors_of(starter, *offered.values())
    errors = dict(zip(offered, alone, strict=True))
    trust = validation.grade(errors, reference)
    if not together:
        return trust
    too_far = _too_far(offered, together.shared, model.radius)
    trust |= {
        origin: each for origin, each in too_far.items() if each.weight < trust[origin].weight
    }
    usual, here = validation.usual(errors, reference), validation.labelled_here
    harm = {origin: validation.harm(each, usual) for origin, each in errors.items()}

    def may_be_ignorant(origin: str) -> bool:
        harmed, opposite = harm[origin] > 1, errors[origin][here].sum() > MAX_IGNORANT_ERRORS
        return bool(harmed.any() and here[harmed].all() and not opposite)

    def harm_of_average(trust: Mapping[str, Trust]) -> Floats:
        return validation.harm(errors_of(together.average(trust))[0], usual)

    if not (doubted := [name for name in offered if name not in too_far and may_be_ignorant(name)]):
        return trust
    of_median = validation.harm(median_errors(errors, reference), usual)
    limit = np.maximum(harm_of_average(trust), of_median).clip(1)
    for origin in sorted(doubted, key=lambda name: harm[name].max()):
        least, why, _ = trust[origin]
        trials = (
            trust | {origin: Trust(each, differs(why))} for each in SHARES_TRIED if each > least
        )
        trust = next((each for each in trials if (harm_of_average(each) <= limit).all()), trust)
    return trust


def _too_far(offered: Mapping[str, Array], shared: Array, radius: float) -> dict[str, Trust]:
    """The trust left to those that lie further from the average than a round of training goes.

    Such parameters can pass on the flows here and wreck the rest. If most peers are as far, it is
    this node that is behind.
    """
    steps = {origin: float(np.linalg.norm(each - shared)) for origin, each in offered.items()}
    limit = max(radius, MAX_TIMES_MEDIAN_STEP * float(np.median([*steps.values()])))
    why = "its parameters lie {:.1f} times as far from the average as training takes them"
    return {
        origin: Trust(weight_at(step / limit), why.format(step / limit))
        for origin, step in steps.items()
        if step > limit
    }
