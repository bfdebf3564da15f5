"""What FedAvg asks of a model: arithmetic on one float32 vector of parameters, and no state."""

from __future__ import annotations

import inspect
from typing import Protocol

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.errors import InputError


class FedAvgModel(Protocol):
    """A model that FedAvg can average. It is given its parameters with every call."""

    @property
    def radius(self) -> float:
        """How far one round may move the parameters. It may be infinite."""

    @property
    def limit_from(self) -> float:
        """The margin above which a flow is rate-limited."""

    @property
    def block_from(self) -> float: ...

    def untrained(self) -> Array:
        """The parameters before any training, which are the same at every node."""

    def margins(self, models: Array, features: Array) -> Array:
        """A row for each row of parameters in `models`. Higher is more like an attack."""

    def train(self, parameters: Array, rows: LabelledRows, random: np.random.Generator) -> Array:
        """One round of local training. Rows are drawn in proportion to their weight.

        For FedProx it also takes `proximal`, a μ, and adds μ/2·‖w - parameters‖² to its loss.
        """

    def clipped_gradient(
        self, parameters: Array, features: Array, attack: Mask, max_norm: float
    ) -> Array:
        """The sum of the rows' gradients, each scaled down to an L1 norm of at most `max_norm`."""


def training_options(model: FedAvgModel, proximal: float) -> dict[str, float]:
    """The keywords for `model.train`. Raises InputError if it cannot add the proximal term."""
    if not proximal:
        return {}
    if "proximal" not in inspect.signature(model.train).parameters:
        raise InputError(
            f"this rule adds a proximal term, so {type(model).__name__}.train must take `proximal`"
        )
    return {"proximal": proximal}


def draw_rows(rows: LabelledRows, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Row numbers, drawn by weight."""
    reached = rows.weight.cumsum()
    return np.asarray(reached.searchsorted(random.random(shape) * reached[-1]))
