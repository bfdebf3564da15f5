"""The one training loop: weighted cross-entropy, and the epoch that did best on validation."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fogward_core.arrays import Array, Floats
from fogward_lab.learning.protocol import Lesson

CHUNK_ROWS = 256  # scored at once; more would leave the processor's cache
_WARM_UP = 0.05  # of the training
_MIN_ERROR = 0.01  # no row counts as easier than this, so each is still looked at now and then


@dataclass(frozen=True, slots=True)
class TrainingSchedule:
    """How long and how fast to train.

    An epoch draws as many rows as are distinct, within `rows`.
    """

    epochs: int
    rate: float  # Adam's, at its peak
    rows: tuple[int, int] = 2_048, 24_576
    batch: int = 128
    balance: float = 0.25  # a class weighs its share of the rows to the power of minus this


@dataclass(frozen=True, slots=True)
class EpochResult:
    """The losses and the accuracy after one epoch."""

    training_loss: float
    validation_loss: float | None  # None without validation rows
    validation_accuracy: float | None


def train(network: nn.Module, lesson: Lesson, schedule: TrainingSchedule) -> list[EpochResult]:
    """Trains the network in place, and leaves it as it was after its best epoch.

    Rows are drawn by how wrong they last were, and weighted so that the loss stays unbiased. After
    one epoch most flows are easy, and their gradients are not worth computing.
    """
    features, targets, weights = _distinct(lesson, schedule.balance)
    drawn = int(np.clip(len(targets), *schedule.rows))
    steps = schedule.epochs * math.ceil(drawn / schedule.batch)
    optimiser = torch.optim.AdamW(network.parameters(), schedule.rate, fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step / steps))
    misses = torch.full((len(targets),), 0.5)
    history: list[EpochResult] = []
    best, best_rank = network.state_dict(), (-1.0, 0.0)
    for _ in range(schedule.epochs):
        network.train()
        chances = weights * (misses + _MIN_ERROR)
        chances /= chances.sum()
        corrections = weights / chances
        total = 0.0
        for rows in torch.split(_draw(chances, drawn), schedule.batch):
            losses = cross_entropy(network(features[rows]), targets[rows], reduction="none")
            loss = (losses * corrections[rows]).mean()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            rates.step()
            misses[rows] = (1 - torch.exp(-losses.detach())).sqrt()
            total += loss.item() * len(rows) / drawn
            lesson.progress(rates.last_epoch / steps)
        history.append(last := _validated(network, lesson, total))
        rank = last.validation_accuracy or 0.0, -(last.validation_loss or 0.0)
        if rank >= best_rank:
            best, best_rank = copy.deepcopy(network.state_dict()), rank
    network.load_state_dict(best)
    return history


def outputs(network: nn.Module, features: Array) -> Tensor:
    network.eval()
    with torch.no_grad():
        return torch.cat([network(rows) for rows in torch.split(as_tensor(features), CHUNK_ROWS)])


def probabilities(network: nn.Module, features: Array) -> Floats:
    return outputs(network, features).double().softmax(dim=1).numpy()


def as_tensor(features: Array) -> Tensor:
    return torch.from_numpy(np.require(features, np.float32, ["C", "W"]))


def _distinct(lesson: Lesson, balance: float) -> tuple[Tensor, Tensor, Tensor]:
    """Equal rows become one that weighs as much as they all did. The weights add up to 1."""
    whole = np.ascontiguousarray(np.column_stack([lesson.features, lesson.targets]), np.float32)
    as_bytes = whole.view(f"V{whole.strides[0]}").ravel()
    _, firsts, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    targets = lesson.targets[firsts]
    weights = counts * np.bincount(lesson.targets)[targets] ** -float(balance)
    features = as_tensor(lesson.features[firsts])
    return features, torch.from_numpy(targets), as_tensor(weights / weights.sum())


def _draw(chances: Tensor, count: int) -> Tensor:
    """Systematic sampling, which repeats no row more often than its chance demands."""
    order = torch.randperm(len(chances))
    marks = (torch.arange(count, dtype=torch.float64) + torch.rand(())) / count
    found = torch.searchsorted(chances[order].double().cumsum(0), marks)
    return order[found.clamp(max=len(order) - 1)][torch.randperm(count)]


def _rate_share(done: float) -> float:
    return min(done / _WARM_UP + 0.01, (1 - done) / (1 - _WARM_UP))


def _validated(network: nn.Module, lesson: Lesson, training_loss: float) -> EpochResult:
    if not len(lesson.validation_targets):
        return EpochResult(training_loss, None, None)
    logits = outputs(network, lesson.validation_features)
    wanted = torch.tensor(lesson.validation_targets)
    accuracy = (logits.argmax(dim=1) == wanted).double().mean().item()
    return EpochResult(training_loss, cross_entropy(logits, wanted).item(), accuracy)
