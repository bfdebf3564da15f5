"""Small model files, made without torch."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fogward_core.detectors.registry import make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.models.model_file import ModelFile, model_bytes
from fogward_core.models.priors import read_prior
from fogward_core.models.schema import GATEWAY, Schema

CLASSES = "benign", "attack"
NSL_KDD = Schema(("duration", "protocol_type", "land"), {"protocol_type": ("tcp", "udp")})


def graph(nodes, tensors=(), columns=DIMENSION, **parts):
    """From `rows` to `out`."""
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, columns])
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    whole = helper.make_graph(nodes, "test", [rows], [out], tensors)
    operators = [helper.make_opsetid("", 18)]
    model = helper.make_model(whole, opset_imports=operators, ir_version=10, **parts)
    return model.SerializeToString()


def tensor(name, values):
    return numpy_helper.from_array(np.asarray(values, np.float32), name)


def linear_graph(weights, bias, last="Softmax"):
    nodes = [
        helper.make_node("Gemm", ["rows", "weights", "bias"], ["logits"]),
        helper.make_node(last, ["logits"], ["out"]),
    ]
    return graph(nodes, [tensor("weights", weights), tensor("bias", bias)], len(weights))


def model_of(content, **changes):
    return replace(ModelFile("network", GATEWAY, CLASSES, CLASSES[:1], graph=content), **changes)


def opinionated(attack, **changes):
    """A network that says the same of every flow."""
    bias = [0, 9] if attack else [9, 0]
    return model_of(linear_graph(np.zeros((DIMENSION, 2)), bias), **changes)


def taught(name, features, attack):
    """A streaming detector's file, and the detector that it was saved from."""
    prior = read_prior("starter")
    detector = make_detector(name, DIMENSION, prior=prior)
    detector.learn(features, detector.decide(features), attack)
    catch_up(detector)
    return model_of(b"", detector=name, state=detector.save(), prior=prior), detector


def written(folder, model):
    path = folder / f"{model.fingerprint}.safetensors"
    path.write_bytes(model_bytes(model))
    return path


def prior_flows(kind):
    """The starter prior's sample of one kind of flow."""
    rows = read_prior("starter")[f"validation.{kind}"].astype(float)
    return np.pad(rows, [(0, 0), (0, DIMENSION - rows.shape[1])])


def variants(kind, count):
    """Flows of one attacker: the most typical of its kind, with a little noise."""
    rows = prior_flows(kind)
    typical = rows[np.linalg.norm(rows - np.median(rows, axis=0), axis=1).argmin()]
    return (typical + np.random.default_rng(0).normal(0, 0.05, (count, DIMENSION))).clip(0)


def label(detector, features, attack):
    for rows in np.array_split(features, 5):
        detector.learn(rows, detector.decide(rows), np.full(len(rows), attack))
    catch_up(detector)
