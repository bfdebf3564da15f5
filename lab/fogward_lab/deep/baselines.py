"""The papers' deep baselines.

All but the DNN read the Transformer's tokens as a sequence, so that a comparison is of what
follows the embedding.
"""

from collections.abc import Callable

from torch import Tensor, nn

from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.tokens import FeatureTokenizer
from fogward_lab.deep.training import TrainingSchedule, outputs, train
from fogward_lab.learning.protocol import Lesson

_WIDTH, _BINS, _UNITS = 16, 24, 64


class Recurrent(nn.Module):
    """A recurrent layer over the tokens, which gives the last state of each direction."""

    def __init__(self, cells: nn.RNNBase) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, tokens: Tensor) -> Tensor:
        _, state = self.cells(tokens.transpose(0, 1))
        last: Tensor = state[0] if isinstance(self.cells, nn.LSTM) else state
        return last.transpose(0, 1).flatten(1)


class Convolution(nn.Module):
    """A convolution over three neighbouring tokens, pooled to half the length."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(inputs, _UNITS, 3, padding=1), nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        channels: Tensor = self.layers(tokens.transpose(1, 2))
        return channels.transpose(1, 2)


_ENCODERS: dict[str, Callable[[], list[nn.Module]]] = {
    "cnn": lambda: [Convolution(_WIDTH), Convolution(_UNITS), nn.Flatten()],
    "rnn": lambda: [Recurrent(nn.RNN(_WIDTH, _UNITS))],
    "lstm": lambda: [Recurrent(nn.LSTM(_WIDTH, _UNITS))],
    "gru": lambda: [Recurrent(nn.GRU(_WIDTH, _UNITS))],
    "bi-lstm": lambda: [Recurrent(nn.LSTM(_WIDTH, _UNITS // 2, bidirectional=True))],
    "cnn-lstm": lambda: [Convolution(_WIDTH), Recurrent(nn.LSTM(_UNITS, _UNITS))],
}


class DeepBaseline(DeepLearner):
    """The learners `dnn`, `cnn`, `rnn`, `lstm`, `gru`, `bi-lstm` and `cnn-lstm`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.schedule = TrainingSchedule(12, 0.002 if name == "rnn" else 0.006)

    def trained(self, lesson: Lesson) -> nn.Module:
        if self.name == "dnn":
            body = nn.Sequential(nn.Linear(lesson.features.shape[1], 150), nn.ReLU())
        else:
            body = nn.Sequential(
                FeatureTokenizer(self.layout, lesson, _WIDTH, _BINS), *_ENCODERS[self.name]()
            )
        found = outputs(body, lesson.features[:1]).shape[1]
        head = nn.Linear(found, _UNITS), nn.ReLU(), nn.Linear(_UNITS, len(lesson.classes))
        network = nn.Sequential(body, *head)
        self.history = train(network, lesson, self.schedule)
        return network
