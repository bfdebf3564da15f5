"""A deep belief network: restricted Boltzmann machines, trained one on top of the other.

Hinton, Osindero and Teh, "A fast learning algorithm for deep belief nets" (2006). It is one half of
the hybrid in `hybrid.py`.

>>> rows = torch.eye(4).numpy()
>>> network = Dbn(inputs=4, widths=(8, 6), classes=2)
>>> network.pretrain(rows, steps=2)
>>> network(as_tensor(rows)).shape
torch.Size([4, 2])
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fogward_core.arrays import Array
from fogward_lab.deep.training import as_tensor

_BATCH = 128
_RATE = 0.002


class Rbm(nn.Module):
    """A restricted Boltzmann machine with binary hidden and binary or Gaussian visible units."""

    def __init__(self, visible: int, hidden: int, gaussian: bool) -> None:
        super().__init__()
        self._gaussian = gaussian
        self.up = nn.Linear(visible, hidden)
        self.visible_bias = nn.Parameter(torch.zeros(visible), requires_grad=False)

    def forward(self, visible: Tensor) -> Tensor:
        return torch.sigmoid(self.up(visible))

    def down(self, hidden: Tensor) -> Tensor:
        """The expected visible units, given the hidden ones. Gaussian ones have variance 1."""
        means = hidden @ self.up.weight + self.visible_bias
        return means if self._gaussian else means.sigmoid()

    @torch.no_grad()
    def fit(self, rows: Tensor, steps: int) -> None:
        """Trains by contrastive divergence with one Gibbs step, on random batches."""
        optimiser = torch.optim.Adam(self.parameters(), _RATE, fused=True)
        for _ in range(steps):
            seen = rows[torch.randint(len(rows), (_BATCH,))]
            hidden = self(seen)
            reconstructed = self.down(torch.bernoulli(hidden))
            hidden_again = self(reconstructed)
            self.up.weight.grad = (hidden_again.T @ reconstructed - hidden.T @ seen) / _BATCH
            self.up.bias.grad = (hidden_again - hidden).mean(dim=0)
            self.visible_bias.grad = (reconstructed - seen).mean(dim=0)
            optimiser.step()
        optimiser.zero_grad()


class Dbn(nn.Module):
    """A stack of restricted Boltzmann machines under a linear classifier."""

    def __init__(self, inputs: int, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self._machines = [
            Rbm(*pair, gaussian=layer == 0)
            for layer, pair in enumerate(pairwise((inputs, *widths)))
        ]
        self.layers = nn.Sequential(*self._machines, nn.Linear(widths[-1], classes))

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.layers(rows)
        return logits

    @torch.no_grad()
    def pretrain(self, features: Array, steps: int) -> None:
        """Trains each machine without labels, on the hidden units of the one below."""
        rows = as_tensor(features)
        for machine in self._machines:
            machine.fit(rows, steps)
            rows = machine(rows)
