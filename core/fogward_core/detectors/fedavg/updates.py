"""A FedAvg update in the form that travels, and the tests that come before the average."""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.trust import Trust, ValidationSet, differs
from fogward_core.errors import InputError

MAX_PARAMETER = 1e4
MAX_SAMPLES = 1e12
MAX_IGNORANT_ERRORS = 0.5  # a model that does worse than chance has been taught the opposite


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

    own: Array  # its parameters, which know the flows labelled here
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
    errs on those only, on fewer than half of them, and so weakly that this node's parameters
    overrule it one to one, it is ignorant and does not contradict. It then counts as far as the
    average bears.
    """

    def errors_of(*models: Array) -> list[Floats]:
        margins = model.margins(np.stack(models), validation.features)
        return [validation.errors(each > model.limit_from) for each in margins]

    reference, *alone = errors_of(starter, *offered.values())
    errors = dict(zip(offered, alone, strict=True))
    trust, usual = validation.grade(errors, reference), validation.usual(errors, reference)

    def harmed(errors: Floats) -> Mask:
        return validation.harm(errors, usual) > 1

    def may_be_ignorant(errors: Floats) -> bool:
        excused = validation.labelled_here & (errors < MAX_IGNORANT_ERRORS)
        return bool(excused[harmed(errors)].all())

    by_trust = sorted(trust, key=lambda name: -trust[name].weight)
    doubted = [
        each for each in by_trust if trust[each].weight < 1 and may_be_ignorant(errors[each])
    ]
    if not together or not doubted:
        return trust
    own, average = together
    without, *halfway = errors_of(average(trust), *((own + offered[name]) / 2 for name in doubted))

    def errors_with(origin: str, share: float) -> Floats:
        return errors_of(average({**trust, origin: Trust(share, "on trial")}))[0]

    for origin, mixed in zip(doubted, halfway, strict=True):
        least, why, _ = trust[origin]
        if not harmed(mixed).any():
            share = validation.harmless_share(partial(errors_with, origin), least, without, usual)
            if share > least:
                trust[origin] = Trust(share, differs(why))
    return trust
