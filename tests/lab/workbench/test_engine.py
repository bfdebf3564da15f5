import json

import numpy as np
import pytest

from fogward_core.errors import InputError
from fogward_lab.federated import NumpyDetector
from fogward_lab.learning.evaluation import RunScores
from fogward_lab.workbench.data import DataSource
from fogward_lab.workbench.engine import federate
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.fleets import FleetBuilder
from fogward_lab.workbench.partitions import Deal, NodeShare, deal
from fogward_lab.workbench.results import Interval
from fogward_lab.workbench.runs import run
from tests.lab.report.logs import NOW, lookups, probes, write_log

KINDS = "benign", "benign", "benign", "flood", "scan", "theft"
ROWS, TRAINING_ROWS = 600, 420


class Logistic(NumpyDetector):
    def initial_parameters(self, dimension, random):
        return np.zeros(dimension + 1)

    def train(self, parameters, features, labels, random):
        for _ in range(20):
            error = self.scores(parameters, features) - labels
            parameters = parameters - 4 * np.append(error @ features, error.sum()) / len(labels)
        return parameters

    def scores(self, parameters, features):
        return 1 / (1 + np.exp(-features @ parameters[:-1] - parameters[-1]))


class Counting(Logistic):
    """Notes how many rows each training had."""

    sizes = None

    def train(self, parameters, features, labels, random):
        self.sizes.append(len(labels))
        return parameters


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """Makes experiments on a table in which each attack shows in a column of its own."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("rows") / "rows.csv"
    lines = ["Src IP,flood,scan,theft,label"]
    for at in range(ROWS):
        kind = KINDS[at % len(KINDS)]
        cells = [random.random() + 9 * (kind == each) for each in KINDS[3:]]
        lines.append(",".join([f"10.0.0.{at % 5}", *map(str, cells), kind]))
    path.write_text("\n".join(lines))
    usual = {"dataset": "csv", "train": path, "nodes": 3, "rounds": 4, "baselines": []}
    return lambda **settings: Experiment.of(usual | settings)


@pytest.fixture(scope="module")
def data(experiment):
    return DataSource(experiment(), print).split(0)


def outcome(experiment, data, arm="federated"):
    return run(arm, experiment, data, 0, lambda done: None)


def untimed(findings):
    if isinstance(findings, dict):
        timed = "seconds", "_ms"
        return {key: untimed(each) for key, each in findings.items() if not key.endswith(timed)}
    return list(map(untimed, findings)) if isinstance(findings, list) else findings


def test_a_fleet_knows_the_attacks_that_only_its_peers_met(experiment):
    heard, every = [], ["alone", "central", "best_central"]
    result = federate(experiment(partition="family", baselines=every), heard.append, workers=1)
    (point,), found = result.points, json.loads(json.dumps(result.findings(), allow_nan=False))
    assert point.alone.mean("recall") == pytest.approx(1 / 3, abs=0.05)
    assert [found[arm]["accuracy"] > 0.95 for arm in point.arms] == [True, False, True, True]
    keys = RunScores("", point.alone.runs, None, None).findings().keys()
    assert all(found[arm].keys() >= keys for arm in point.arms)
    assert np.sum(found["alone"]["confusion"]) == point.test_rows == 120
    assert (point.federated.by_round.rounds, point.alone.over_stream.rounds) == (
        [1, 2, 3, 4],
        [1, 2],
    )
    for node in point.nodes:
        assert sorted(node.classes[kind] for kind in KINDS[3:]) == [0, 0, 70]
        assert node.federated["recall"] > node.alone["recall"]
    assert sum(node.sent_bytes for node in point.nodes) == point.federated.sent_bytes > 0
    assert heard == sorted(heard)
    assert heard[-1] == 1
    assert result.remarks[0].startswith("left out Src IP")


def test_the_cores_change_no_result_and_workers_take_a_class_or_a_file(
    experiment, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rule.py").write_text("def first(updates, weights):\n    return updates[0]\n")
    sweep = {"rule": ["rule.py:first", lambda updates, weights: 0 * weights @ updates]}
    both = experiment(detector=Logistic, topology="server", loss=0.2, seeds=2, sweep=sweep)
    one, two = (untimed(federate(both, workers=count).findings()) for count in (1, 2))
    assert json.dumps(one) == json.dumps(two)
    moving, still = (point["federated"] for point in one["points"])
    assert (moving["detector"], len(moving["runs"])) == ("Logistic", 2)
    assert moving["accuracy"] > still["accuracy"] == 0.5


class Unseeded(Logistic):
    """Starts from numpy's global generator."""

    def __init__(self, spread):
        self.spread = spread

    def initial_parameters(self, dimension, random):
        return self.spread * np.random.randn(dimension + 1)

    def train(self, parameters, features, labels, random):
        return parameters


def test_instances_are_told_apart_and_the_seed_holds_for_global_generators(experiment):
    sweep = {"detector": [Unseeded(1), Unseeded(1), Unseeded(0)]}
    points = federate(experiment(topology="server", sweep=sweep), workers=1).points
    assert [each.swept["detector"] for each in points] == ["Unseeded", "Unseeded-2", "Unseeded-3"]
    one, same, flat = (each.federated.mean("auroc") for each in points)
    assert one == same != flat == 0.5


@pytest.mark.parametrize("topology", ["server", "tiers"])
def test_the_mean_weighs_each_node_by_all_its_labels(experiment, data, topology):
    class Sizes(Logistic):
        def train(self, parameters, features, labels, random):
            return parameters + len(labels)

    sizes = np.array([300, 10, 20, 90])
    shares = [NodeShare(str(size), [np.arange(size)]) for size in sizes]
    plain = experiment(detector=Sizes, topology=topology, rule="mean", arrival_rounds=1)
    fleet = FleetBuilder(plain, data, Deal(shares, np.ones(TRAINING_ROWS, bool)), 0).federated()
    for node in fleet.nodes:
        node.receive(0, node.detector, 0)
    fleet.run_round()
    assert fleet.deciders["10"].parameters == pytest.approx(sizes @ sizes / sizes.sum())


def test_a_run_says_what_the_data_cannot_show(experiment):
    floods = experiment(detector=Logistic, topology="server", classes="flood", drift="families")
    data = DataSource(floods, print).split(0)
    assert outcome(floods, data).remarks == {
        "the labels name one kind of attack, so the drift `families` has no effect"
    }
    empty = {"drift": "none", "partition": "dirichlet:0.001", "nodes": 9}
    found = outcome(floods.model_copy(update=empty | {"liars": 1, "lie": "tuned-hidden"}), data)
    assert sorted(each[:23] for each in found.remarks) == [
        "some nodes got no label",
        "where the liars had no ",
    ]


@pytest.mark.parametrize("detector", ["pooled", "fhats", "threshold", "ddql"])
def test_scoring_teaches_nothing(experiment, data, detector):
    settings = {"detector": detector, "rounds": 2, "arrival_rounds": 2, "nodes": 2}
    scored, unscored = (outcome(experiment(**settings, curve_rows=rows), data) for rows in (99, 0))
    assert (scored.metrics.auroc, scored.over_stream) == (
        unscored.metrics.auroc,
        unscored.over_stream,
    )
    assert (len(scored.by_round), len(unscored.by_round)) == (2, 0)


def test_each_arm_trains_as_often_and_on_whole_partitions(experiment, data, monkeypatch):
    monkeypatch.setattr("fogward_lab.workbench.fleets.BUFFER_BYTES", 100)
    for arm, topology in (("federated", "tiers"), ("alone", "server"), ("central", "server")):
        monkeypatch.setattr(Counting, "sizes", [])
        outcome(experiment(detector=Counting, topology=topology, arrival_rounds=1), data, arm)
        assert Counting.sizes == [TRAINING_ROWS // 3] * 3 * 4


def test_late_labels_leave_the_first_rounds_untaught(experiment, data):
    late = experiment(detector=Logistic, topology="server", arrival_rounds=4, label_delay=2)
    found = outcome(late, data)
    assert [each["recall"] > 0 for each in found.by_round.values()] == [False, False, True, True]
    assert [each["recall"] > 0 for each in found.over_stream.values()] == [False] * 3 + [True]
    assert [(node.rows, node.labels) for node in found.nodes] == [(140, 70)] * 3
    few = deal(experiment(label_share=0.25), data, 0)
    assert few.labelled.mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("topology", ["gossip", "server", "tiers"])
def test_a_fleet_shares_unless_it_is_cut_off(experiment, data, topology):
    settings = {"detector": Logistic, "partition": "family", "topology": topology, "rule": "mean"}
    assert outcome(experiment(**settings), data).metrics.recall > 0.9
    for fault in ("loss", "churn"):
        cut_off = outcome(experiment(**settings, **{fault: 1.0}, adapt=True), data)
        assert cut_off.metrics.recall < 0.5


def test_a_server_sends_one_model_for_each_update(experiment, data):
    found = outcome(experiment(detector=Logistic, topology="server"), data)
    message = 4 * 4 + 8 + 8
    assert [node.sent_bytes for node in found.nodes] == [4 * message] * 3
    assert found.sent_bytes == 2 * 3 * 4 * message


def test_a_robust_rule_or_the_peers_test_stops_a_liar(experiment, data):
    lying = {"detector": Logistic, "nodes": 5, "liars": 1, "lie": "scaled"}
    mean, median = (
        outcome(experiment(**lying, topology="server", rule=rule), data)
        for rule in ("mean", "median")
    )
    assert mean.metrics.accuracy < 0.7 < 0.95 < median.metrics.accuracy
    *honest, liar = outcome(experiment(**lying), data).nodes
    assert (liar.liar, liar.federated) == (True, None)
    assert liar.trust < 0.5 < min(node.trust for node in honest)


@pytest.mark.parametrize("lie", ["tuned-attack", "little"])
def test_a_liar_that_adapts_to_the_test_passes_it(experiment, data, lie):
    *_, liar = outcome(experiment(detector=Logistic, nodes=5, liars=1, lie=lie), data).nodes
    assert liar.trust > 0.5


@pytest.mark.parametrize(("detector", "topology"), [("pooled", "gossip"), (Logistic, "tiers")])
def test_nodes_may_be_empty_or_have_one_class(experiment, data, detector, topology):
    uneven = experiment(detector=detector, topology=topology, nodes=6, partition="dirichlet:0.001")
    rows = [node.rows for node in outcome(uneven, data).nodes]
    assert (sum(rows), min(rows)) == (TRAINING_ROWS, 0)
    assert outcome(uneven, data, "central").metrics.accuracy > 0.95
    unlabelled = uneven.model_copy(update={"label_share": 1e-9})
    for arm in ("federated", "central", "best_central"):
        assert outcome(unlabelled, data, arm).metrics.recall == 0


def test_rows_are_dealt_by_a_column_that_is_no_feature(experiment):
    by_address = experiment(partition="column:src ip", nodes=None)
    data = DataSource(by_address, print).split(0)
    assert data.dimension == 3
    assert [each.name for each in deal(by_address, data, 0).shares] == [
        f"10.0.0.{at}" for at in range(5)
    ]
    shares = deal(experiment(partition="column:src ip", nodes=2), data, 0).shares
    assert sorted(len(set(data.groups.codes[each.rows])) for each in shares) == [2, 3]


def test_drift_changes_which_attacks_a_node_meets(experiment, data):
    def met(**settings):
        batches = deal(experiment(**settings), data, 0).shares[0].batches
        return [set(data.families.codes[rows]) - {0} for rows in batches]

    assert met() == [{1, 2, 3}] * 2
    assert [len(each) for each in met(drift="families")] == [2, 2]
    before, after = met(drift="rotation", partition="family")
    assert len(before) == len(after) == len(before - after) == 1


def test_captures_keep_their_order_and_end_in_the_test(tmp_path):
    flows = [*lookups(20, gap=1), *probes(20, at=NOW + 30), *lookups(10, at=NOW + 60)]
    home, shop = write_log(tmp_path / "a.log", flows), write_log(tmp_path / "b.log", lookups(10))
    sites = Experiment(captures={"shop": shop, "home": [home]}, rounds=2)
    data = DataSource(sites, print).split(0)
    shop, home = deal(sites, data, 0).shares
    assert (shop.name, len(shop.rows), data.test.attack.tolist()) == ("shop", 7, [False] * 12)
    assert data.training.attack[home.rows].tolist() == [False] * 20 + [True] * 15
    assert outcome(sites, data).nodes[1].classes == {"benign": 20, "Malicious": 15}
    by_host = Experiment(dataset="flows", train=tmp_path / "a.log", partition="column:src")
    assert DataSource(by_host, print).split(0).groups.names == ["192.168.1.20", "192.168.1.9"]


def test_an_interval_is_students():
    low, high = Interval.of([0.5, None, 0.6, 0.7]), Interval.of([0.9, 1.0])
    assert (low.low, low.mean, low.high) == pytest.approx((0.3516, 0.6, 0.8484), abs=1e-4)
    assert (high.high, Interval.of([0.5]), Interval.of([None])) == (
        1,
        Interval(0.5, 0.5, 0.5),
        None,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"node": 3}, "no key is called 'node'; did you mean nodes"),
        ({"nodes": True}, "nodes: should be a valid integer"),
        ({"partition": "dirichlet:nan"}, "partition: dirichlet takes a number above 0"),
        ({"partition": "column:site"}, "no column 'site' to deal by; choose from Src IP"),
        ({"sweep": {"los": [0.1]}}, "sweep: no key is called 'los'"),
        ({"sweep": {"loss": [0.1, 2]}}, "loss: should be less than or equal to 1"),
        ({"sweep": {"seed": [0] * 20, "nodes": [2] * 20}}, "400 combinations, and the most is 256"),
        ({"liars": 3}, "leaves none of 3 nodes honest"),
        ({"label_delay": 4}, "no label arrives within 4 rounds"),
        ({"lie": "white"}, "no lie is called 'white'; choose from flipped"),
        ({"rule": "best"}, "'best' is no aggregation rule"),
        ({"topology": "server"}, "pooled shares sums by gossip"),
        ({"captures": ["a.log"]}, "`captures` takes the place of"),
        ({"benign": ["flood", "scan", "theft", "benign"]}, "there is no attack row"),
    ],
)
def test_a_refusal_names_the_cause(experiment, settings, cause):
    with pytest.raises(InputError, match=cause):
        federate(experiment(**settings), workers=1)
