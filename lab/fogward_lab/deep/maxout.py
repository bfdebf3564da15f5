"""Deep Maxout, and its refinement by a swarm, as in the paper named in `hybrid.py`.

Goodfellow, Warde-Farley, Mirza, Courville and Bengio, "Maxout networks" (2013). A unit whose pieces
are x and -x gives the absolute value:

>>> unit = Maxout(inputs=1, units=1)
>>> _ = unit.pieces.load_state_dict({"weight": Tensor([[1], [-1]]), "bias": torch.zeros(2)})
>>> unit(Tensor([[-3], [2]])).tolist()
[[3.0], [2.0]]
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fogward_core.arrays import Array, Floats, Ints
from fogward_lab.deep.swarms.swarm import Search, SearchProblem
from fogward_lab.deep.training import as_tensor, outputs

_PIECES = 2
_MAX_WEIGHT_CHANGE = 0.5  # how far a weight may move, in standard deviations of the trained weights
_MAX_ROWS = 20_000


class Maxout(nn.Module):
    """A layer in which each unit is the greatest of several linear functions (equation 8)."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.pieces = nn.Linear(inputs, _PIECES * units)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.maximum(*self.pieces(rows).chunk(_PIECES, dim=1))


class DeepMaxout(nn.Module):
    """A stack of Maxout layers under a linear classifier."""

    def __init__(self, inputs: int, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*(Maxout(*pair) for pair in pairwise((inputs, *widths))))
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(rows))
        return logits


def refine(
    network: DeepMaxout,
    features: Array,
    targets: Ints,
    search: Search,
    rounds: int,
    seed: int,
) -> list[float]:
    """Moves the output layer to a lower loss on these rows, and gives that loss round by round.

    Only that layer: a swarm finds nothing among 100,000 weights, and the rest is computed once.
    """
    hidden = outputs(network.body, features[:_MAX_ROWS]).T.contiguous()
    wanted = torch.tensor(targets[:_MAX_ROWS])[None]
    weight, bias = network.head.weight.detach(), network.head.bias.detach()

    def loss(change: Floats) -> float:
        logits = (weight + as_tensor(change).view_as(weight)) @ hidden + bias[:, None]
        return -logits.log_softmax(dim=0).gather(0, wanted).mean().item()

    problem = SearchProblem(
        cost=lambda changes: np.array([loss(change) for change in changes]),
        dimensions=weight.numel(),
        reach=_MAX_WEIGHT_CHANGE * weight.std().item(),
        rounds=rounds,
        from_centre=True,
    )
    found = search(problem, seed)
    weight += as_tensor(found.best).view_as(weight)
    return found.history
