"""The learner `transformer`. Its name picks form and preset: `transformer-decoder-small`.

It follows "Novel transformer-based model for NID in fog computing environment".

>>> from fogward_lab.datasets.table import Table
>>> import pandas as pd
>>> rows = pd.DataFrame({"bytes": [60.0, 9000.0] * 20, "protocol": "udp"})
>>> labels = pd.Series(["benign", "flood"] * 20).to_numpy(object)
>>> table = Table(rows, labels, labels == "flood", labels)
>>> learner = Transformer("transformer-small")
>>> learner.schedule = TrainingSchedule(epochs=2, rate=0.01)
>>> learner.fit(table, table).predict(table.head(2)).argmax(axis=1)
array([0, 1])
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fogward_core.arrays import Array, Floats
from fogward_core.errors import InputError
from fogward_lab.deep.columns import ColumnLayout
from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.registry import TRANSFORMERS
from fogward_lab.deep.tokens import FeatureTokenizer
from fogward_lab.deep.training import CHUNK_ROWS, TrainingSchedule, as_tensor, train
from fogward_lab.learning.protocol import Lesson

MAX_TOKENS = 256  # attention's time and memory grow with their square


@dataclass(frozen=True, slots=True)
class TransformerShape:
    """The sizes of a Transformer's parts."""

    width: int
    heads: int
    layers: int  # an encoder-decoder gives half to each side
    hidden: int  # of the feed-forward part
    bins: int  # of each number's embedding


PRESETS = {
    "default": (
        TransformerShape(width=64, heads=4, layers=2, hidden=144, bins=32),
        TrainingSchedule(10, 0.002),
    ),
    "small": (
        TransformerShape(width=16, heads=2, layers=2, hidden=32, bins=8),
        TrainingSchedule(8, 0.01),
    ),
    "paper": (
        TransformerShape(width=128, heads=4, layers=12, hidden=512, bins=1),
        TrainingSchedule(100, 0.0003),
    ),
}


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention that also returns its weights (Vaswani and others, 2017)."""

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__()
        self._heads = shape.heads, shape.width // shape.heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(shape.width, shape.width) for _ in range(4)
        )

    def forward(self, queries: Tensor, source: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
        """The output, and each head's weights. `queries` is the end of the sequence."""
        query, key, value = (
            part.unflatten(2, self._heads).transpose(1, 2)
            for part in (self.query(queries), self.key(source), self.value(source))
        )
        scores = (query * self._heads[1] ** -0.5) @ key.transpose(2, 3)
        if causal and queries.shape[1] > 1:
            scores = scores + torch.full(scores.shape[2:], -torch.inf).triu(1)
        weights = scores.softmax(dim=3)
        return self.out((weights @ value).transpose(1, 2).flatten(2)), weights


class TransformerBlock(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward network.

    Each part's input is normalised, which trains at a high rate without diverging.
    """

    def __init__(self, shape: TransformerShape, causal: bool, crossing: bool, last: bool) -> None:
        super().__init__()
        self._causal = causal
        # Only the readout's result is used after the last block, so the others are not computed.
        self._kept = slice(-1 if last else None, None)
        self.norm, self.attention = nn.LayerNorm(shape.width), MultiHeadAttention(shape)
        self.cross_norm = nn.LayerNorm(shape.width) if crossing else nn.Identity()
        self.cross = MultiHeadAttention(shape) if crossing else None
        self.feed = nn.Sequential(
            nn.LayerNorm(shape.width),
            nn.Linear(shape.width, shape.hidden),
            nn.ReLU(),
            nn.Linear(shape.hidden, shape.width),
        )

    def forward(self, tokens: Tensor, memory: Tensor | None, maps: list[Tensor]) -> Tensor:
        """Appends its attention weights to `maps`."""
        normal = self.norm(tokens)
        attended, weights = self.attention(normal[:, self._kept], normal, self._causal)
        tokens = tokens[:, self._kept] + attended
        maps.append(weights)
        if self.cross is not None:
            attended, weights = self.cross(self.cross_norm(tokens), memory, False)
            tokens = tokens + attended
            maps.append(weights)
        return torch.add(tokens, self.feed(tokens))


class FeatureTransformer(nn.Module):
    """The Transformer network, from preprocessed rows to logits.

    The class is read from one more token after the features, where a decoder sees them all.
    """

    def __init__(
        self, layout: ColumnLayout, lesson: Lesson, shape: TransformerShape, form: str
    ) -> None:
        super().__init__()
        both = form == "encoder-decoder"
        before = shape.layers // 2 if both else 0
        self.tokens = FeatureTokenizer(layout, lesson, shape.width, shape.bins)
        self.readout = nn.Parameter(0.1 * torch.randn(1, 1, shape.width))
        self.encoder = nn.ModuleList(
            TransformerBlock(shape, False, False, False) for _ in range(before)
        )
        self.memory_norm = nn.LayerNorm(shape.width) if both else nn.Identity()
        self.blocks = nn.ModuleList(
            TransformerBlock(
                shape, causal=form != "encoder", crossing=both, last=layer == shape.layers - 1
            )
            for layer in range(before, shape.layers)
        )
        self.head = nn.Sequential(
            nn.LayerNorm(shape.width), nn.Linear(shape.width, len(lesson.classes))
        )

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.head(self.states(rows, [])[:, 0])
        return logits

    def states(self, rows: Tensor, maps: list[Tensor]) -> Tensor:
        readout = self.readout.expand(rows.shape[0], -1, -1)
        memory = tokens = torch.cat([self.tokens(rows), readout], dim=1)
        for block in self.encoder:
            memory = block(memory, None, maps)
        memory = self.memory_norm(memory)
        for block in self.blocks:
            tokens = block(tokens, memory, maps)
        return tokens

    def rollout(self, rows: Tensor) -> Tensor:
        """Each feature's share in the readout, through all layers (Abnar and Zuidema, 2020)."""
        maps: list[Tensor] = []
        self.states(rows, maps)
        weights = (heads.mean(dim=1) for heads in maps)
        memory = shares = torch.eye(maps[0].shape[3]).expand(len(rows), -1, -1)
        for _ in self.encoder:
            memory = _mixed(memory, next(weights), memory)
        for _ in self.blocks:
            shares = _mixed(shares, next(weights), shares)
            if self.encoder:
                shares = _mixed(shares, next(weights), memory)
        features = shares[:, -1, :-1]
        return features / features.sum(dim=1, keepdim=True)


def _mixed(own: Tensor, weights: Tensor, source: Tensor) -> Tensor:
    """Half of a token is what it was, by the residual path, and half is what it attended to."""
    return (own[:, -weights.shape[1] :] + weights @ source) / 2


class Transformer(DeepLearner):
    """A Transformer that reads each feature of a flow as one token.

    Set `shape` or `schedule` before `fit` to depart from the preset.
    """

    def __init__(self, name: str = "transformer") -> None:
        self.name = name
        self.form, preset = TRANSFORMERS[name]
        self.shape, self.schedule = PRESETS[preset]
        if preset == "paper":
            self.threads = None

    def trained(self, lesson: Lesson) -> nn.Module:
        if (tokens := len(self.layout.features)) > MAX_TOKENS:
            raise InputError(
                f"{self.name} takes at most {MAX_TOKENS} features, and there are {tokens}; "
                "keep fewer with --mutual-information, --rfe, --sequential or --pca"
            )
        self._network = FeatureTransformer(self.layout, lesson, self.shape, self.form)
        self.history = train(self._network, lesson, self.schedule)
        return self._network

    def token_names(self) -> list[str]:
        return self.layout.features

    def attention(self, features: Array) -> Floats:
        with self.running(), torch.no_grad():
            chunks = torch.split(as_tensor(features), CHUNK_ROWS)
            shares = [self._network.rollout(rows) for rows in chunks]
        return torch.cat(shares).double().numpy()
