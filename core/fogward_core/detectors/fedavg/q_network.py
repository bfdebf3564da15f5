"""The neural network of `ddql`, and the optimiser that trains it."""

from itertools import pairwise

import numpy as np

from fogward_core.arrays import Array
from fogward_core.detectors.feature_map import MAX_INPUT

HIDDEN = 128, 64
ACTIONS = 2  # allow, stop


class QNetwork:
    """A network of two hidden ReLU layers that values two actions, on one vector of parameters."""

    def __init__(self, dimension: int) -> None:
        self._shapes = list(pairwise((dimension, *HIDDEN, ACTIONS)))

    def initial(self) -> Array:
        # Every node must start alike, and only this generator's stream is frozen for good.
        random = np.random.RandomState(3)
        parts: list[Array] = []
        for inputs, outputs in self._shapes:
            parts += [random.normal(0, inputs**-0.5, inputs * outputs), np.zeros(outputs)]
        return np.concatenate(parts, dtype=np.float32)

    def values(self, parameters: Array, states: Array) -> Array:
        return self._activations(parameters, states)[-1]

    def gradient(
        self, parameters: Array, states: Array, targets: Array, max_norm: float | None = None
    ) -> Array:
        """The gradient of half the squared error, summed over rows.

        `max_norm` bounds each row's L1 norm.
        """
        *inputs, values = self._activations(parameters, states)
        errors = [values - targets]
        for (weights, _), seen in zip(self._layers(parameters)[:0:-1], inputs[:0:-1], strict=True):
            errors.insert(0, errors[0] @ weights.T * (seen > 0))
        layers = list(zip(inputs, errors, strict=True))
        if max_norm is not None:
            # A row's gradient in a layer is an outer product, whose norm is the norms' product.
            norms = sum((np.abs(seen).sum(1) + 1) * np.abs(error).sum(1) for seen, error in layers)
            shrink = (max_norm / np.maximum(norms, max_norm))[:, None]
            layers = [(seen, error * shrink) for seen, error in layers]
        return np.concatenate(
            [part for seen, error in layers for part in ((seen.T @ error).ravel(), error.sum(0))]
        )

    def _activations(self, parameters: Array, states: Array) -> list[Array]:
        states = states[..., : self._shapes[0][0]]
        activations = [states.clip(-MAX_INPUT, MAX_INPUT).astype(parameters.dtype)]
        *hidden, (top, top_bias) = self._layers(parameters)
        for weights, bias in hidden:
            activations.append(np.maximum(activations[-1] @ weights + bias, 0))
        return [*activations, activations[-1] @ top + top_bias]

    def _layers(self, parameters: Array) -> list[tuple[Array, Array]]:
        layers, start = [], 0
        for inputs, outputs in self._shapes:
            block = parameters[start : (start := start + (inputs + 1) * outputs)]
            layers.append((block[:-outputs].reshape(inputs, outputs), block[-outputs:]))
        return layers


class Adam:
    """The Adam optimiser (Kingma and Ba, 2015), on one array."""

    def __init__(self, parameters: Array) -> None:
        self._parameters = parameters
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._steps = 0

    def step(self, gradient: Array, rate: float) -> None:
        """Updates the array in place. The mean starts at zero uncorrected, as a gentle start."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient**2 - self._square)
        warm_up = 1 - 0.999**self._steps
        self._parameters -= rate * self._mean / (np.sqrt(self._square / warm_up) + 1e-8)
