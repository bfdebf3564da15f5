"""What the released Fogward stored opens whole. No agent runs here, as node-1 would enforce."""

import time
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from fogward_agent.config.loading import load_keyring, load_settings
from fogward_agent.doctor.state_files import state_files
from fogward_agent.learning.deployer import Deployer
from fogward_agent.learning.privacy.setup import privacy_for
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.database.file import salvage
from fogward_agent.store.members_file import read_members
from fogward_agent.store.mode import overriding_mode
from fogward_agent.store.opening import open_store
from fogward_aggregator.store import AggregatorStore
from fogward_core.base.kinds import Kind
from fogward_core.base.teachers import Teacher
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.detectors.registry import basis_of, make_detector
from fogward_core.detectors.taught import taught
from fogward_core.detectors.trained import trained_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.models.model_file import read_model
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_core.response.expectations import Expectation
from fogward_proto.pki.authority import renew, revoke
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.revocations import KeyId
from tests.agent.harness import scan
from tests.agent.store.test_saver import sql
from tests.flows import flows
from tests.released.archive import unpack
from tests.waiting import in_event_loop

DAY, FLEET = 86_400, "83c818c4"
SVM, GRAPH = "3e2148333192", "6a89abdeee4f"


def settings_of(released, name, **more):
    return load_settings(
        None, {"state_dir": released / name, "keys": released / "keys" / name, **more}
    )


@asynccontextmanager
async def opened(settings):
    keyring, metrics = load_keyring(settings), AgentMetrics("a", "b")
    deployer = Deployer(keyring.identity.name, settings, metrics.problems)
    saved_as = deployer.active.saved_as
    async with (
        open_store(deployer.node, keyring.identity, settings, metrics, saved_as) as saver,
        deployer.running(saver),
    ):
        yield deployer, saver
    assert metrics.problems.listed() == []


def assert_holds(found, saved):
    np.testing.assert_equal({name: found[name] for name in saved}, saved)


def test_keys(released):
    keys = released / "keys"
    roles = {path.name: Identity.load(path).role for path in keys.iterdir() if path.name != "ca"}
    others = {
        "hub": "aggregator",
        "generator": "teacher",
        "broker": "broker",
        "operator": "operator",
    }
    assert roles == {f"node-{n}": "node" for n in (1, 2, 3, 4)} | others
    assert load_settings(keys / "node-1" / "fogward.toml", {}).keys
    (keys / "node-1" / "crl.pem").unlink()  # so that the list comes from the state folder
    keyring = load_keyring(settings_of(released, "node-1"))
    assert (keyring.fleet, keyring.era) == (FLEET, 1)
    assert Identity.load(keys / "node-4").certificate in keyring.revocations
    assert keyring.identity.certificate not in keyring.revocations

    assert [KeyId.of(each) for each in renew(keys, ["node-4"])] == [("node-4", 2)]
    assert [each.key for each in revoke(keys, ["node-2"]).entries] == [("node-2", 1), ("node-4", 1)]


@in_event_loop
async def test_a_gateways_state(released):
    pytest.importorskip("onnxruntime")
    folder = released / "node-1"
    model, habits, learned = (
        load_file(folder / f"{name}.safetensors") for name in ("pooled", "habits", f"learned-{SVM}")
    )
    for _ in range(2):  # as released, and as today's code has saved it
        async with opened(settings_of(released, "node-1", prior="starter-1")) as (deployer, saver):
            node, now = deployer.node, time.monotonic()
            assert_orders(node, now)
            assert (deployer.active.model.fingerprint, deployer.previous) == (GRAPH, SVM)
            assert (node.deciding.name, node.detector.name) == ("mlp", "pooled")
            assert_holds(node.detector.save(), model)
            assert_holds(node.habits.save(), habits)
            assert node.habits.devices == 1
            assert node.ledger.digest().keys() == {"node-1", "node-2", "operator@node-1"}
            checkpoints = saver.checkpoints().statuses(now)
            assert [(each.id, each.labels_since) for each in checkpoints] == [(1, 0), (0, 110)]
            database = saver._files.database
            assert_holds(database.read_checkpoint(1), {"sums": model["sums"]})
            examples = database.read_examples()
            assert sorted(zip(examples.teacher, examples.attack, strict=True)) == sorted(
                [(Teacher.FEEDBACK, True)] * 30 + [(Teacher.OPERATOR, False)] * 40
            )
            assert sorted(examples.id[examples.attack]) == list(range(1000, 1030))
        assert overriding_mode(folder) == "enforce"
    members = read_members(folder)
    assert members.members == [("node-2", "127.0.0.1:7472", True)]
    assert {each.address for each in members.sightings} == {"127.0.0.1"}
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        await deployer.undo()
        assert_holds(deployer.node.detector.save(), learned)


@in_event_loop
async def test_a_released_habit_carries_over_into_a_profile_that_is_then_saved(released):
    pytest.importorskip("onnxruntime")
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        for device in ("192.168.1.5", "192.168.1.6"):  # the release had watched only the first
            deployer.node.judge(flows(2, src=device, at=86_400), time.monotonic())
        deployer.node.judge(flows(2, src="192.168.1.6", at=87_000), time.monotonic())
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        known, new = sorted(deployer.node.profiles, key=lambda each: each.address)
        assert (known.inherited, new.inherited) == (True, False)
        assert known.watched >= 1800 > new.watched
        assert [(each.name, each.port) for each in known.usual()] == [("192.0.2.1", 443)]


@pytest.mark.parametrize("version", [1, 2])
@in_event_loop
async def test_a_database_of_an_earlier_format_takes_narrow_sanctions_and_exceptions(
    released, version
):
    pytest.importorskip("onnxruntime")
    folder, mac = released / "node-1", "02:00:00:00:00:66"
    if version == 2:
        unpack(released, "database-format-2")
    before = (folder / "state.db").read_bytes()
    assert sql(folder, "PRAGMA user_version") == [(version,)]
    assert [each.result for each in state_files(folder, True)] == ["ok"]
    assert (folder / "state.db").read_bytes() == before
    with closing(salvage(folder / "state.db")[0]) as salvaged:
        salvaged_rows = set(salvaged.execute("SELECT * FROM offenders"))

    expected = Expectation(mac, Kind.SCAN, "192.168.1.0/24")
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        responder, now = deployer.node.responder, time.monotonic()
        assert_orders(deployer.node, now)
        assert set(sql(folder, "SELECT * FROM offenders")) == salvaged_rows
        record = responder.table.get(mac)
        assert (record.sanction.is_whole_block, record.sanction.keeps) == (True, ())
        assert record.sanction.scope.later_macs == ("02:00:00:00:00:67",) * (version == 2)
        narrow = replace(record.sanction, kind=Kind.SCAN, stops=(TrafficMatch(None, 6, 23),))
        responder.table.put(mac, replace(record, sanction=narrow))
        responder.expectations.add(expected, now)
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        assert deployer.node.responder.table.get(mac).sanction == narrow
        assert deployer.node.responder.expectations.entries(now) == [expected]


def assert_orders(node, now):
    standing = node.responder.standing(now)
    assert {each.sanction.action for each in standing} == {Action.BLOCK}
    scanned = "207 hostile flows in 4 s, the last to 198.18.8.189 on TCP port 23"
    assert {
        each.sanction.host: (
            each.sanction.mac,
            each.sanction.reason,
            round(each.seconds_left / DAY),
        )
        for each in standing
    } == {
        "192.168.1.20": ("02:00:00:00:00:20", "the camera is infected", 30),
        "192.168.1.21": (None, "blocked by the operator", 30),
        "192.168.1.66": ("02:00:00:00:00:66", scanned, 1),
        "203.0.113.7": (None, "blocked by the operator", 30),
        "203.0.113.8": (None, "its command server", 30),
        "2001:db8:5::/64": (None, "blocked by the operator", 30),
    }
    assert [each.sanction.host for each in standing if not each.sanction.by_operator] == [
        "192.168.1.66"
    ]
    assert {each.sanction.scope.addresses for each in standing if each.sanction.mac} == {
        ("192.168.1.20",),
        ("192.168.1.66",),
    }
    assert node.explain("192.168.1.30", now).offences == 1
    assert [
        (each.network, each.seconds_left and round(each.seconds_left / DAY), each.note)
        for each in node.responder.allowlist.entries(now)
    ] == [("192.168.1.40/32", None, "the printer"), ("198.51.100.0/24", 20, "")]
    assert round(node.quiet.seconds_left(now) / DAY) == 7


@in_event_loop
async def test_a_private_nodes_state(released):
    pytest.importorskip("opendp")
    terms = {"detector": "svm", "aggregator": "hub@127.0.0.1:7480", "privacy_epsilon": 10}
    settings = settings_of(released, "node-3", prior="starter-1", **terms)
    budget = privacy_for(settings, AgentMetrics("a", "b")).budget
    assert (budget.spent, budget.labels, budget.rounds_left) == (1, 200, 9)
    saved = load_file(settings.state_dir / "svm.safetensors")
    async with opened(settings) as (deployer, _):
        assert deployer.node.detector.samples == 200
        assert_holds(deployer.node.detector.save(), {"models": saved["models"]})
        (limited,) = deployer.node.responder.standing(time.monotonic())
        assert (limited.sanction.action, limited.sanction.strength) == (Action.RATE_LIMIT, 0.99)


def test_an_aggregators_state(released):
    rounds = FedAvgRounds("svm", DIMENSION, read_prior("starter-1"))
    store = AggregatorStore(released / "hub", FLEET, rounds)
    store.resume()
    assert (rounds.number >= 2, rounds.era, round(rounds.shared.samples)) == (True, 1, 201)
    assert [(each.model, each.round) for each in store.kept] == [(0, 0), (1, 2)]
    assert np.array_equal(store.read(0).parameters, rounds.starter)
    assert not np.array_equal(rounds.shared.parameters, rounds.starter)


def assert_tells_a_scan_from_requests(detector):
    node = Node("node-1", detector)
    assert not node.judge(flows(20, gap=60)).verdicts.action.any()
    assert node.judge(scan(100_000, 300)).verdicts.action[100:].all()


def assert_reads_the_first_features_and_is_untaught(detector):
    rows = np.random.default_rng(0).uniform(0, 1, (50, DIMENSION))
    np.testing.assert_array_equal(detector.decide(rows).score, detector.decide(rows[:, :56]).score)
    assert not taught(detector, rows).any()


def test_a_prior(released):
    prior = read_prior(str(released / "prior.safetensors"))
    assert prior.keys() == load_file(released / "prior.safetensors").keys() - {"versions"}
    for name in ("pooled", "svm", "ddql"):
        detector = make_detector(name, DIMENSION, prior=prior)
        assert basis_of(detector).startswith(f"{name}/features-1/")
        assert_reads_the_first_features_and_is_untaught(detector)
        assert_tells_a_scan_from_requests(detector)


@pytest.mark.parametrize(("name", "fingerprint"), [("svm", SVM), ("graph", GRAPH)])
def test_a_model_file(released, name, fingerprint):
    if name == "graph":
        pytest.importorskip("onnxruntime")
    model = read_model(released / f"{name}.model")
    assert (model.fingerprint, model.classes) == (fingerprint, ("benign", "attack"))
    assert model.notes["dataset"] == "generator"
    assert_reads_the_first_features_and_is_untaught(trained_detector(model))
    assert_tells_a_scan_from_requests(trained_detector(model))
