"""The base class of the learners that train a torch network."""

import logging
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fogward_core.arrays import Array, Floats, Ints
from fogward_lab.datasets.table import Table
from fogward_lab.deep import training
from fogward_lab.deep.columns import ColumnLayout, layout_of
from fogward_lab.learning.protocol import Learner, Lesson, Preprocessor


class DeepLearner(Learner):
    """A learner around a torch network. A subclass builds and trains that in `trained`.

    This class seeds torch, limits its threads, and exports the network as ONNX.
    """

    # A second thread gains little on networks this small, and costs much on a busy machine.
    # None leaves the choice to torch.
    threads: int | None = 1

    layout: ColumnLayout
    network: nn.Module  # preprocessed rows in, logits out
    history: list[training.EpochResult]

    @abstractmethod
    def trained(self, lesson: Lesson) -> nn.Module:
        """Builds and trains the network. Torch's random numbers are seeded by now."""

    def prepare(self, training: Table, seed: int) -> Preprocessor:
        preprocessing = super().prepare(training, seed)
        self.layout = layout_of(preprocessing.names, preprocessing.schema)
        return preprocessing

    def learn(self, lesson: Lesson) -> None:
        with self.running(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(lesson.seed)
            self.network = self.trained(lesson).eval()

    def probabilities(self, features: Array) -> Floats:
        with self.running():
            return training.probabilities(self.network, features)

    def gradient_signs(self, features: Array, targets: Ints) -> Floats:
        signs, numbers = np.zeros(features.shape), list(self.layout.numbers.values())
        with self.running():
            for start in range(0, len(features), training.CHUNK_ROWS):
                part = slice(start, start + training.CHUNK_ROWS)
                rows = training.as_tensor(features[part]).requires_grad_()
                # In single precision a sure verdict's loss rounds to zero, and hides its gradient.
                loss = cross_entropy(self.network(rows).double(), torch.tensor(targets[part]))
                signs[part, numbers] = torch.autograd.grad(loss, rows)[0][:, numbers].sign().numpy()
        return signs

    def graph(self) -> bytes:
        return onnx_graph(self.network, len(self.preprocessing.names))

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.network.parameters())

    def size_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.network.state_dict().values())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Holds torch to `threads` within the block."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads or before)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def onnx_graph(network: nn.Module, columns: int) -> bytes:
    """Exports a graph that takes any number of float32 rows, and gives each class's probability."""
    # The exporter lists the torchvision operators that it skips, and warns of its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")  # of any RNN
        program = torch.onnx.export(
            nn.Sequential(network, nn.Softmax(dim=1)).eval(),
            (torch.zeros(3, columns),),
            input_names=["rows"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "count"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    content: bytes = model.SerializeToString()
    return content
