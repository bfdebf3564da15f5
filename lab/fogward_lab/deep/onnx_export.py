"""A network as an ONNX graph, which a gateway runs without torch."""

import logging
import warnings

import torch
from torch import nn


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
