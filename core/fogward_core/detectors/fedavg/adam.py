"""The Adam optimiser (Kingma and Ba, 2015), on one array."""

import numpy as np

from fogward_core.arrays import Array


class Adam:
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
