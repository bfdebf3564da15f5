"""Trees and dense layers as the ONNX graph that a model file holds: rows in, probabilities out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto
from onnx.helper import (
    make_graph,
    make_model_gen_version,
    make_node,
    make_opsetid,
    make_tensor_value_info,
)
from onnx.numpy_helper import from_array

from fogward_core.arrays import Array, Floats

Layer = tuple[Floats, Floats]  # the weights, with a row for each input, and the biases

_ML = "ai.onnx.ml"


class Tree(NamedTuple):
    """A decision tree as arrays with an entry for each node, the root first.

    A row goes left if its value is at most the threshold.
    """

    column: Array
    threshold: Floats
    left: Array  # not above 0 in a leaf
    right: Array
    values: Floats  # what a leaf adds to each class


def dense_graph(layers: Sequence[Layer], squares: bool = False) -> bytes:
    """The graph of dense layers, with ReLU between them and a softmax at the end.

    With `squares`, the first layer is given the columns and then their squares.
    """
    nodes, tensors = [make_node("Cast", ["rows"], ["wide"], to=TensorProto.DOUBLE)], []

    def then(operator: str, *constants: Floats, **attributes: Any) -> None:
        place = len(nodes)
        named = [
            from_array(np.asarray(each, float), f"{place}.{at}")
            for at, each in enumerate(constants)
        ]
        inputs = [nodes[-1].output[0], *(each.name for each in named)]
        nodes.append(make_node(operator, inputs, [str(place)], **attributes))
        tensors.extend(named)

    if squares:
        nodes.append(make_node("Mul", ["wide", "wide"], ["squares"]))
        nodes.append(make_node("Concat", ["wide", "squares"], ["both"], axis=1))
    for place, (weights, biases) in enumerate(layers):
        if place:
            then("Relu")
        then("MatMul", weights)
        then("Add", biases)
    then("Softmax", axis=1)
    then("Cast", to=TensorProto.FLOAT)
    return _serialised(nodes, tensors, len(layers[0][0]) // (1 + squares), len(layers[-1][1]))


def trees_graph(trees: Iterable[Tree], columns: int, logits_from: Floats | None = None) -> bytes:
    """The graph of trees whose leaves add up to probabilities, or to logits from `logits_from`."""
    lists: dict[str, list[Any]] = defaultdict(list)
    for number, tree in enumerate(trees):
        branches = tree.left > 0
        # Zeros are left out, but for those of a tree that is one leaf: no list may be empty.
        leaves, classes = np.nonzero(np.where(branches.any(), tree.values, 1) * ~branches[:, None])
        for name, entries in {
            "nodes_treeids": np.full(len(branches), number),
            "nodes_nodeids": np.arange(len(branches)),
            "nodes_modes": np.where(branches, b"BRANCH_LEQ", b"LEAF"),
            "nodes_featureids": tree.column * branches,
            "nodes_values": _rounded_down(tree.threshold),
            "nodes_truenodeids": tree.left * branches,
            "nodes_falsenodeids": tree.right * branches,
            "target_treeids": np.full(len(leaves), number),
            "target_nodeids": leaves,
            "target_ids": classes,
            "target_weights": tree.values[leaves, classes],
        }.items():
            lists[name] += entries.tolist()
    count = tree.values.shape[1]
    attributes: dict[str, Any] = {"n_targets": count}
    if logits_from is not None:
        attributes |= {"base_values": logits_from.tolist(), "post_transform": "SOFTMAX"}
    node = make_node("TreeEnsembleRegressor", ["rows"], ["sums"], domain=_ML, **attributes)
    # `make_node` would look at the type of each of the entries, of which a forest has millions.
    for name, joined in lists.items():
        kind = {int: "ints", float: "floats", bytes: "strings"}[type(joined[0])]
        node.attribute.add(name=name, type=kind.upper(), **{kind: joined})
    return _serialised([node], [], columns, count)


def _rounded_down(thresholds: Floats) -> Array:
    """The thresholds as float32, rounded so that every float32 stays on its side."""
    near = thresholds.astype(np.float32)
    return np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)


def _serialised(
    nodes: list[NodeProto], tensors: list[TensorProto], columns: int, classes: int
) -> bytes:
    rows = make_tensor_value_info("rows", TensorProto.FLOAT, ["n", columns])
    result = make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, ["n", classes])
    graph = make_graph(nodes, "fogward", [rows], [result], tensors)
    opsets = [make_opsetid("", 18), make_opsetid(_ML, 3)]
    content: bytes = make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
    return content
