"""A researcher's `NumpyDetector` in the form that the gateway's FedAvg runs."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.detectors.feature_map import MAX_INPUT
from fogward_core.detectors.fedavg.updates import MAX_PARAMETER
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.errors import InputError
from fogward_lab.federated import NumpyDetector
from fogward_lab.plugins.own_file import own_code

MAX_MARGIN = 700.0  # the logit of a probability of exactly 0 or 1


class OwnModel:
    """A `FedAvgModel` that lays a detector's arrays end to end, and checks what it returns.

    A margin is the logit of the detector's score.
    """

    limit_from = 0.0
    block_from = float(np.log(9))  # a probability of 0.9

    def __init__(
        self, detector: NumpyDetector, name: str, file: str, dimension: int, seed: int
    ) -> None:
        self.detector, self.name, self._file = detector, name, file
        self.radius = detector.radius
        if not (isinstance(self.radius, int | float) and self.radius > 0):
            raise InputError(f"{name}.radius should be a number above 0, not {self.radius!r}")
        self._takes_proximal = "proximal" in inspect.signature(detector.train).parameters
        initial = self._call("initial_parameters", dimension, np.random.default_rng(seed))
        self._kind = _kind_of(initial)
        arrays = self._arrays("initial_parameters", initial)
        self._shapes = {key: each.shape for key, each in arrays.items()}
        self._ends = np.cumsum([each.size for each in arrays.values()], dtype=int)
        if not self._ends.any():
            raise InputError(f"{name} has no parameters to share")
        self._untrained = self._flat("initial_parameters", initial)

    def untrained(self) -> Array:
        return self._untrained.copy()

    def margins(self, models: Array, features: Array) -> Array:
        margins = np.zeros((len(models), len(features)))
        for row, parameters in enumerate(models if len(features) else ()):
            scores = self._scores(parameters, features)
            if not (valid := (scores >= 0) & (scores <= 1)).all():
                # Only the first is the node's own. A liar's parameters may well give nonsense.
                if not row:
                    raise InputError(
                        f"{self.name}.scores returned {scores[~valid][0]:g}, "
                        "and should return probabilities from 0 to 1"
                    )
                scores = np.where(valid, scores, 1)
            with np.errstate(divide="ignore"):
                margins[row] = np.log(scores) - np.log1p(-scores)
        return margins.clip(-MAX_MARGIN, MAX_MARGIN)

    def train(
        self,
        parameters: Array,
        rows: LabelledRows,
        random: np.random.Generator,
        proximal: float = 0.0,
    ) -> Array:
        """The detector gets every row once, whatever its weight, as it would in Flower."""
        order = random.permutation(len(rows.attack))
        features, labels = rows.features[order], rows.attack[order].astype(np.float32)
        options = {"proximal": proximal} if self._takes_proximal else {}
        returned = self._call("train", self.shaped(parameters), features, labels, random, **options)
        trained = self._flat("train", returned)
        if proximal and not self._takes_proximal:
            # The term's proximal operator, applied once, as the steps within are out of reach.
            return np.asarray(parameters + (trained - parameters) / (1 + proximal), np.float32)
        return trained

    def clipped_gradient(
        self, parameters: Array, features: Array, attack: Mask, max_norm: float
    ) -> Array:
        raise InputError(f"{self.name} cannot train with privacy, which needs each row's gradient")

    def _call(self, method: str, *arguments: object, **options: float) -> Any:
        # An exp that overflows in a sigmoid is harmless, and a NaN is reported from the result.
        with own_code(f"{self.name}.{method}", self._file), np.errstate(all="ignore"):
            return getattr(self.detector, method)(*arguments, **options)

    def _scores(self, parameters: Array, features: Array) -> Floats:
        # A copy, within the bounds of the rows that a node keeps for training.
        rows = features.clip(-MAX_INPUT, MAX_INPUT).astype(np.float32, copy=False)
        returned = self._call("scores", self.shaped(parameters), rows)
        scores, count = _numbers(f"{self.name}.scores", returned), len(rows)
        if scores.shape not in ((count,), (count, 1), (count, 2)):
            raise InputError(
                f"{self.name}.scores returned the shape {scores.shape} for {count} rows, "
                "and should return one probability for each row"
            )
        return scores.reshape(count, -1)[:, -1].astype(np.float64)

    def shaped(self, parameters: Array) -> Any:
        """A copy of the vector, in the form that `initial_parameters` gave."""
        parts = np.split(parameters.astype(np.float32), self._ends[:-1])
        arrays = list(map(np.reshape, parts, self._shapes.values()))
        if self._kind == "a dict":
            return dict(zip(self._shapes, arrays, strict=True))
        return arrays if self._kind == "a list" else arrays[0]

    def _arrays(self, method: str, returned: Any) -> dict[Any, Array]:
        what, kind = f"{self.name}.{method}", _kind_of(returned)
        if kind is None or kind != self._kind:
            raise InputError(
                f"{what} returned {kind or repr(returned)[:40]}, and should return "
                f"the parameters as {self._kind or 'a list or a dict of arrays'}"
            )
        if kind != "a dict":
            returned = dict(enumerate(returned if kind == "a list" else [returned]))
        return {key: _numbers(f"{what}, at {key!r},", each) for key, each in returned.items()}

    def _flat(self, method: str, returned: Any) -> Array:
        what, arrays = f"{self.name}.{method} returned", self._arrays(method, returned)
        if arrays.keys() != self._shapes.keys():
            raise InputError(f"{what} the parameters {[*arrays]}, and was given {[*self._shapes]}")
        for key, each in arrays.items():
            if each.shape != self._shapes[key]:
                raise InputError(
                    f"{what} parameter {key!r} in the shape {each.shape}, not {self._shapes[key]}"
                )
            if not (allowed := np.abs(each) <= MAX_PARAMETER).all():
                raise InputError(
                    f"{what} {each[~allowed][0]:g} in parameter {key!r}, and a node shares only "
                    f"finite numbers within ±{MAX_PARAMETER:,.0f}; "
                    "if training diverges, lower the learning rate"
                )
        return np.concatenate([arrays[key].ravel() for key in self._shapes], dtype=np.float32)


def _kind_of(parameters: object) -> str | None:
    kinds = ("a dict", Mapping), ("a list", list | tuple), ("one array", np.ndarray)
    return next((name for name, kind in kinds if isinstance(parameters, kind)), None)


def _numbers(what: str, returned: object) -> Array:
    try:
        if (array := np.asarray(returned)).dtype.kind in "biuf":
            return array
    except (ValueError, RuntimeError):  # a ragged list, or a tensor that needs gradients
        pass
    raise InputError(f"{what} returned {repr(returned)[:40]} in place of an array of numbers")
