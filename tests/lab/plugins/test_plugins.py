from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.averaging import Contribution, aggregate
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import RoundPolicy
from fogward_core.jobs import catch_up
from fogward_lab.federated import NumpyDetector, TorchDetector
from fogward_lab.plugins.detectors import check_detector, detector_maker
from fogward_lab.plugins.rules import load_rule

EXAMPLES = Path(__file__).parents[3] / "examples"
NUMPY, TORCH = (f"{EXAMPLES}/federated_{each}.py:Network" for each in ("numpy", "torch"))
OWN_RULES = [f"{EXAMPLES}/own_rule.py:{name}" for name in ("geometric_median", "Momentum")]
FEATURES = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
ATTACK = FEATURES[:, 0] + FEATURES[:, 1] > 0
ROWS = LabelledRows(FEATURES, ATTACK, np.ones(len(ATTACK)))

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the extra `deep`")


class Drifting(NumpyDetector):
    """Each round adds 1,000 to every parameter, in place."""

    def initial_parameters(self, dimension, random):
        return {"matrix": np.zeros((dimension, 2)), "scalar": 0.0}

    def train(self, parameters, features, labels, random):
        for each in parameters.values():
            each += 1000
        return dict(reversed(parameters.items()))

    def scores(self, parameters, features):
        return np.full(len(features), 0.5)


def taught_nodes(maker):
    nodes = [maker(seed) for seed in range(3)]
    for number, node in enumerate(nodes):
        node.learn(FEATURES[number::3], node.decide(FEATURES[number::3]), ATTACK[number::3])
    return nodes


def served(maker, rule, rounds):
    server, nodes = (
        maker.rounds(RoundPolicy(rule)),
        dict(zip("abc", taught_nodes(maker), strict=True)),
    )
    for name in nodes:
        server.join(name, server.basis)
    for _ in range(rounds):
        current = server.open(0)
        for name, node in nodes.items():
            update = node.local_training().contribute(
                current.base, rule.proximal(maker.model.radius)
            )
            server.submit(name, current.number, server.basis, pack(update, 0), 0)
        server.close()
    return server.shared.parameters


def trained(model, proximal=0.0):
    return model.train(model.untrained(), ROWS, np.random.default_rng(0), proximal)


@pytest.mark.parametrize("detector", [NUMPY, pytest.param(TORCH, marks=needs_torch)])
def test_an_example_teaches_a_node_without_labels_by_gossip(detector):
    maker = detector_maker(detector, 4)
    teachers, pupil = taught_nodes(maker), maker()
    for _ in range(3):
        for number, node in enumerate(teachers):
            catch_up(node)
            node.released(summary := node.export())
            pupil.merge(f"node-{number}", summary)
    catch_up(pupil)
    assert ((pupil.decide(FEATURES).action > 0) == ATTACK).mean() > 0.9


@pytest.mark.parametrize("rule", [*AggregationRule, *OWN_RULES])
def test_every_rule_trains_the_example_through_a_server(rule):
    maker = detector_maker(NUMPY, 4)
    margins = maker.model.margins(served(maker, load_rule(rule), 6)[None], FEATURES)
    assert ((margins > 0) == ATTACK).mean() > 0.9


def test_long_updates_are_not_clipped_unless_the_detector_has_a_radius():
    class Bounded(Drifting):
        radius = 3

    assert served(detector_maker(Drifting, 4), load_rule("mean"), 7) == pytest.approx([7000] * 9)
    assert served(detector_maker(Bounded, 4), load_rule("mean"), 7) == pytest.approx([7] * 9)


def test_fedprox_shortens_the_update_of_a_detector_that_does_not_take_mu():
    class Exact(Drifting):
        def train(self, parameters, features, labels, random, proximal):
            return {name: each + proximal for name, each in parameters.items()}

    assert load_rule("fedprox").proximal(Drifting.radius) > 0
    assert trained(detector_maker(Drifting, 4).model, 0.25).tolist() == [800] * 9
    assert trained(detector_maker(Exact, 4).model, 0.25).tolist() == [0.25] * 9


@needs_torch
def test_fedprox_is_exact_in_a_training_loop_of_ones_own():
    import torch

    class Sliding(TorchDetector):
        def module(self, dimension):
            return torch.nn.Linear(dimension, 1)

        def train(self, module, features, labels):
            optimizer = torch.optim.SGD(module.parameters(), lr=1)
            for _ in range(3):
                optimizer.zero_grad()
                (-module.bias.sum()).backward()
                optimizer.step()

    model = detector_maker(Sliding, 4).model
    moved = [(trained(model, mu) - model.untrained())[-1] for mu in (0.5, 0)]
    assert moved == pytest.approx([1 + 0.5 + 0.25, 3])


@needs_torch
def test_batch_norm_travels_with_the_parameters_and_trains_on_one_row():
    class Normed(TorchDetector):
        epochs, learning_rate = 10, 0.05

        def module(self, dimension):
            from torch import nn

            return nn.Sequential(nn.BatchNorm1d(dimension), nn.Dropout(0.1), nn.LazyLinear(2))

    model, other = (detector_maker(Normed, 4).model for _ in range(2))
    shifted = ROWS._replace(features=FEATURES + 50)
    parameters = model.train(model.untrained(), shifted, np.random.default_rng(0))
    assert ((other.margins(parameters[None], shifted.features) > 0) == ATTACK).mean() > 0.8
    assert np.array_equal(trained(model), trained(other))
    one = LabelledRows(*(each[:1] for each in ROWS))
    assert not np.array_equal(model.train(parameters, one, np.random.default_rng(0)), parameters)


@needs_torch
@pytest.mark.parametrize(
    ("outputs", "message"), [(1, "leave out its last sigmoid"), (3, "one logit")]
)
def test_a_module_that_gives_no_logit_is_refused(outputs, message):
    from torch import nn

    class Squashed(TorchDetector):
        def module(self, dimension):
            return nn.Sequential(nn.Linear(dimension, outputs), nn.Sigmoid(), nn.Flatten())

    with pytest.raises(InputError, match=message):
        trained(detector_maker(Squashed, 4).model)


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("initial_parameters", None, "returned None, .* a list or a dict of arrays"),
        ("initial_parameters", [], "no parameters"),
        ("initial_parameters", ["text"], "'text' in place of an array"),
        ("train", None, "returned None, and should return the parameters as a dict"),
        ("train", {"scalar": 1}, r"\['scalar'\], and was given \['matrix', 'scalar'\]"),
        ("train", {"matrix": np.ones((2, 4)), "scalar": 1}, r"'matrix' .* \(2, 4\), not \(4, 2\)"),
        ("train", {"matrix": np.ones((4, 2)), "scalar": np.nan}, "nan in parameter 'scalar'"),
        ("train", {"matrix": np.ones((4, 2)), "scalar": 1e5}, "within ±10,000"),
        ("scores", np.zeros(3), r"shape \(3,\) for 600 rows"),
        ("scores", np.full(600, np.nan), "returned nan, and should return probabilities"),
        ("scores", np.full(600, -2.0), "returned -2, and should return probabilities"),
    ],
)
def test_a_wrong_result_names_the_method_and_the_fault(method, returned, message):
    wrong = type("Wrong", (Drifting,), {method: lambda *_: returned})
    with pytest.raises(InputError, match=f"^Wrong.*{message}"):
        model = detector_maker(wrong, 4).model
        model.margins(trained(model)[None], FEATURES)


def test_an_exception_quotes_the_line_of_ones_own_file(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(Path(NUMPY.rpartition(":")[0]).read_text().replace("x @ w1", "w1 @ x"))
    with pytest.raises(InputError, match=r"Network.train raised ValueError.*\n.*line \d+: hidden"):
        trained(detector_maker(f"{file}:Network", 4).model)
    file.write_text("def rule(updates, weights):\n    return updates[9]\n")
    with pytest.raises(InputError, match=r"the rule rule raised IndexError.*\n.*mine.py, line 2"):
        aggregate(load_rule(f"{file}:rule"), np.zeros(1), 1, [Contribution(np.ones(1), 1)])
    file.write_text("def rule(:\n")
    with pytest.raises(InputError, match=r"SyntaxError.*mine.py, line 1"):
        load_rule(f"{file}:rule")


def test_the_example_rule_withstands_a_liar():
    updates = np.array([[1.0, 1], [1.1, 1], [1, 1.1], [-900, 900]])
    median = load_rule(OWN_RULES[0]).combine(updates, np.full(4, 0.25))
    assert median == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize(
    ("load", "name", "message"),
    [
        (check_detector, "own_detector.py:RandomRidge", "is a Learner.*subclass NumpyDetector"),
        (check_detector, "federated_numpy.py", "as in .*federated_numpy.py:NAME"),
        (check_detector, "federated_numpy.py:Other", "defines no class called 'Other'"),
        (check_detector, "federated_numpy.py:UNITS", "not a federated detector's class"),
        (check_detector, "federated_numpy.py:NumpyDetector", "should define initial_parameters"),
        (check_detector, "missing.py:Network", "there is no file"),
        (load_rule, "federated_numpy.py:Network", "defines no rule called 'Network'"),
    ],
)
def test_what_cannot_be_federated_says_what_to_write(load, name, message):
    with pytest.raises(InputError, match=message):
        load(f"{EXAMPLES}/{name}")
