"""The classes that one's own federated detector or rule is written on. See docs/federate.md."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fogward_core.detectors.fedavg.rules.rule import Rule

if TYPE_CHECKING:
    import numpy as np
    import torch

    from fogward_core.arrays import Array

    Parameters = Sequence[Array] | Mapping[str, Array] | Array

__all__ = ["NumpyDetector", "Rule", "TorchDetector"]


class NumpyDetector(ABC):
    """A model whose parameters are a list or a dict of numpy arrays, of any shapes.

    One instance serves all the nodes, so whatever it learns must be in the parameters.
    """

    radius: float = math.inf  # the longest update that counts in full, which limits a liar

    @abstractmethod
    def initial_parameters(self, dimension: int, random: np.random.Generator) -> Parameters:
        """The parameters from which every node starts, for rows of `dimension` features."""

    @abstractmethod
    def train(
        self, parameters: Any, features: Array, labels: Array, random: np.random.Generator
    ) -> Parameters:
        """The parameters after one round on one node's rows. It may change them in place.

        The rows come in random order. A label is 1 for an attack and 0 for a benign row.

        If it also takes `proximal`, it gets FedProx's μ, and adds μ·(w - parameters) to each
        gradient. Otherwise FedProx is approximated, by dividing the round's update by 1 + μ.
        """

    @abstractmethod
    def scores(self, parameters: Any, features: Array) -> Array:
        """Each row's probability of being an attack. A row is flagged above 0.5."""


class TorchDetector(ABC):
    """A torch module. Its parameters and its buffers, such as BatchNorm's, are averaged.

    Only `module` has to be written. Torch's random numbers are seeded before each call.
    """

    epochs = 2  # in each round
    batch_size = 64
    learning_rate = 0.005
    radius: float = math.inf  # the longest update that counts in full, which limits a liar

    @abstractmethod
    def module(self, dimension: int) -> torch.nn.Module:
        """A network from `dimension` features to one logit, or to two: benign and attack."""

    def optimizer(self, module: torch.nn.Module) -> torch.optim.Optimizer:
        """A new optimiser for each round."""
        import torch

        return torch.optim.Adam(module.parameters(), self.learning_rate)

    def loss(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """One batch's loss. A label is 1.0 for an attack and 0.0 for a benign row."""
        from torch.nn.functional import binary_cross_entropy_with_logits

        from fogward_lab.plugins.torch_adapter import attack_logits

        return binary_cross_entropy_with_logits(attack_logits(outputs), labels)

    def train(self, module: torch.nn.Module, features: torch.Tensor, labels: torch.Tensor) -> None:
        """Trains the module in place, for one round on one node's rows."""
        import torch

        optimizer, count = self.optimizer(module), len(labels)
        for _ in range(self.epochs):
            for rows in torch.randperm(count).tensor_split(math.ceil(count / self.batch_size)):
                batch = rows.repeat(2) if len(rows) == 1 else rows  # BatchNorm refuses one row
                optimizer.zero_grad()
                torch.autograd.backward(self.loss(module(features[batch]), labels[batch]))
                optimizer.step()

    def scores(self, module: torch.nn.Module, features: torch.Tensor) -> torch.Tensor:
        """Each row's probability of being an attack. A row is flagged above 0.5."""
        from fogward_lab.plugins.torch_adapter import attack_logits

        return attack_logits(module(features)).double().sigmoid()
