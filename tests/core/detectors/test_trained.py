"""Detectors made from model files."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from fogward_core.base.verdicts import Action
from fogward_core.detectors.onnx import runner
from fogward_core.detectors.protocols import TracksOrigins
from fogward_core.detectors.registry import DEEP_NAMES, STREAMING_NAMES, make_detector
from fogward_core.detectors.trained import trained_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.model_file import shipped_model
from fogward_core.models.preprocessing import Affine, Select
from fogward_core.models.schema import GATEWAY
from tests.models import NSL_KDD, graph, linear_graph, model_of, opinionated, taught, tensor

FEATURES = np.random.default_rng(0).uniform(0, 1, (150, DIMENSION))
ZEROS = np.zeros((DIMENSION, 2))
DOUBLED = Affine(np.full(DIMENSION, 2.0), np.zeros(DIMENSION))


def test_a_graph_sees_preprocessed_rows_and_its_attack_classes_add_up():
    weights = np.random.default_rng(1).normal(size=(DIMENSION, 3))
    weights -= weights.mean(axis=0)
    classes = "flood", "benign", "scan"
    model = model_of(linear_graph(weights, np.zeros(3)), classes=classes, steps=(DOUBLED,))
    odds = np.exp(2 * FEATURES @ weights)
    attack = 1 - odds[:, 1] / odds.sum(axis=1)
    verdicts = trained_detector(model).decide(FEATURES)
    np.testing.assert_allclose(verdicts.score, np.log(attack / (1 - attack)), atol=1e-4)
    np.testing.assert_array_equal(verdicts.action, np.digitize(attack, [0.5, 0.9]))
    assert set(verdicts.action) == set(Action)


def test_a_graph_that_fails_on_a_batch_accuses_nobody_and_counts_it():
    nodes = [
        helper.make_node("Gemm", ["rows", "weights", "bias"], ["sums"]),
        helper.make_node("Sqrt", ["sums"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["out"]),
    ]
    tensors = [tensor("weights", np.tile([0, 1], (DIMENSION, 1))), tensor("bias", [0, 100])]
    detector = trained_detector(model_of(graph(nodes, tensors)))
    features = FEATURES.copy()
    features[0] = -100
    assert detector.decide(features).action.tolist() == [0] * 64 + [2] * 86
    assert (detector.unjudged, detector.failure) == (64, "the graph gives NaN or an infinity")


@pytest.mark.parametrize("place", ["initializer", "constant", "sparse", "branch", "function"])
def test_a_graph_cannot_take_weights_from_another_file(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(8))
    outside = TensorProto(name="bias", data_type=TensorProto.FLOAT, dims=[2])
    outside.data_location = TensorProto.EXTERNAL
    outside.external_data.add(key="location", value="weights.bin")
    constant = helper.make_node("Constant", [], ["bias"], value=outside)
    places = helper.make_tensor("places", TensorProto.INT64, [2], [0, 1])
    sparse = helper.make_sparse_tensor(outside, places, [2])
    branch = helper.make_graph([constant], "branch", [], [])
    function = helper.make_function("", "Bias", [], ["bias"], [constant], [])
    content = {
        "initializer": graph([], [outside]),
        "constant": graph([constant]),
        "sparse": graph([helper.make_node("Constant", [], ["bias"], sparse_value=sparse)]),
        "branch": graph([helper.make_node("If", [], ["bias"], then_branch=branch)]),
        "function": graph([], functions=[function]),
    }[place]
    with pytest.raises(InputError, match=r"external files|loop or branch|operators of its own"):
        trained_detector(model_of(content))


def bandit(**changes):
    state = make_detector("hats", DIMENSION).save()
    return replace(model_of(b"", detector="hats", state=state), **changes)


def laborious(side, products=0, spread="rows"):
    """A sound model, that first fills a square with the mean of `spread` and multiplies it."""
    nodes = [
        helper.make_node("ReduceMean", [spread], ["mean"], keepdims=0),
        helper.make_node("Expand", ["mean", "shape"], ["0"]),
        *(helper.make_node("MatMul", [str(n), "0"], [str(n + 1)]) for n in range(products)),
        helper.make_node("ReduceMin", [str(products)], ["least"], keepdims=0),
        helper.make_node("Min", ["least", "zeros"], ["bias"]),
        helper.make_node("Gemm", ["rows", "weights", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["out"]),
    ]
    shape = numpy_helper.from_array(np.array([side, side]), "shape")
    return model_of(graph(nodes, [shape, tensor("weights", ZEROS), tensor("zeros", [0, 0])]))


def test_a_graph_that_would_stall_the_agent_is_refused_without_waiting_for_it(monkeypatch):
    assert not trained_detector(laborious(2, products=3)).decide(FEATURES).score.any()
    monkeypatch.setattr(runner, "TRIAL_TIMEOUT", 0.01)
    with pytest.raises(InputError, match=r"takes over 0\.01 s for 64 flows"):
        trained_detector(laborious(500, products=1000))


REFUSED = {
    "other features .3 columns, such as 'protocol_type'": opinionated(True, schema=NSL_KDD),
    "version 999 of": opinionated(True, schema=replace(GATEWAY, feature_version=999)),
    "other features": opinionated(True, schema=replace(GATEWAY, columns=GATEWAY.columns[::-1])),
    "not ONNX": model_of(b"\xff" * 20),
    "no ONNX graph": model_of(b""),
    "custom operator 'Spy'": model_of(graph([helper.make_node("Spy", [], ["out"], domain="x")])),
    "cannot load the graph": model_of(graph([helper.make_node("Nonesuch", [], ["out"])])),
    "fails on float32": model_of(linear_graph(ZEROS[:5], [0, 0])),
    "gives the shape": opinionated(True, classes=("benign", "scan", "flood")),
    "end it in Softmax": model_of(linear_graph(ZEROS, [3, 4], last="Identity")),
    "NaN": model_of(linear_graph(ZEROS, [np.nan, 0])),
    "more than the 192 MiB": laborious(8000),
    "needs more than": laborious(8000, spread="zeros"),  # which could be worked out as it loads
    "makes 2,000 columns": opinionated(
        True, steps=(Select(np.zeros(2000, int)), Select(np.arange(DIMENSION)))
    ),
    "without scaling": bandit(steps=(DOUBLED,)),
    "does not fit the detector pooled": bandit(detector="pooled"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_model_that_a_gateway_cannot_run_is_refused_with_the_cause(cause):
    with pytest.raises(InputError, match=cause):
        trained_detector(REFUSED[cause])


@pytest.mark.parametrize("name", STREAMING_NAMES)
def test_a_streaming_model_judges_as_it_did_and_offers_peers_none_of_its_training(name):
    model, original = taught(name, FEATURES, FEATURES[:, 0] > 0.5)
    deployed = trained_detector(model)
    expected = original.decide(FEATURES).score
    np.testing.assert_allclose(deployed.decide(FEATURES).score, expected, atol=1e-2)
    if name.startswith("pooled"):
        assert not deployed.export()["sums"].any()
    elif isinstance(deployed, TracksOrigins):
        assert deployed.samples == 0


@pytest.mark.parametrize("name", DEEP_NAMES)
def test_a_shipped_model_fits_todays_features_and_knows_only_the_generator(name):
    model = shipped_model(name)
    assert trained_detector(model).name == name, "run `make models`"
    assert model.notes["dataset"] == "generator"
