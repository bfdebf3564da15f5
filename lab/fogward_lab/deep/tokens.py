"""One token for each feature of a flow."""

import numpy as np
import torch
from torch import Tensor, nn

from fogward_lab.deep.columns import ColumnLayout, bin_edges
from fogward_lab.learning.protocol import Lesson

_MIN_BIN_WIDTH = 1e-12  # of a bin, so that its slope is finite


class FeatureTokenizer(nn.Module):
    """A layer that embeds each feature of a row as one token.

    A category is looked up in a table. A number is embedded linearly within each of its bins. One
    bin is the paper's embedding. More (Gorishniy, Rubachev and Babenko, 2022) let a token change
    sharply at a telling size or rate, which a plain line needs many epochs to learn.
    """

    starts: Tensor
    slopes: Tensor

    def __init__(self, layout: ColumnLayout, lesson: Lesson, width: int, bins: int) -> None:
        super().__init__()
        self._numbers = list(layout.numbers.values())
        self._categories = list(layout.categories.values())
        starts, slopes = np.zeros((2, len(self._numbers), 1, bins), np.float32)
        for index, column in enumerate(self._numbers):
            edges = bin_edges(lesson.features[:, column], lesson.targets, bins)
            starts[index, 0, : len(edges) - 1] = edges[:-1]
            slopes[index, 0, : len(edges) - 1] = 1 / np.diff(edges).clip(_MIN_BIN_WIDTH)
        self.register_buffer("starts", torch.from_numpy(starts))
        self.register_buffer("slopes", torch.from_numpy(slopes))
        self.lines = nn.Parameter(0.1 * torch.randn(len(self._numbers), bins, width))
        self.tables = nn.ParameterList(
            0.3 * torch.randn(len(columns), width) for columns in self._categories
        )
        self.positions = nn.Parameter(0.1 * torch.randn(len(layout.features), width))

    def forward(self, rows: Tensor) -> Tensor:
        tokens = [
            (rows[:, columns] @ table)[:, None]
            for columns, table in zip(self._categories, self.tables, strict=True)
        ]
        if self._numbers:
            numbers = rows[:, self._numbers].T[:, :, None]
            filled = ((numbers - self.starts) * self.slopes).clamp(0, 1)
            tokens.insert(0, (filled @ self.lines).transpose(0, 1))
        return torch.cat(tokens, dim=1) + self.positions
