"""What the first release learned on its 56 features carries over to today's, and today's prior."""

import time

import numpy as np
import pytest
from safetensors.numpy import load_file

from fogward_agent.config.loading import load_keyring, load_settings
from fogward_agent.learning.deployer import Deployer
from fogward_agent.learning.privacy.setup import privacy_for
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.opening import open_store
from fogward_aggregator.store import AggregatorStore
from fogward_core.base.teachers import ORDER_WEIGHT
from fogward_core.detectors.feature_versions import widened
from fogward_core.detectors.registry import basis_difference, make_detector
from fogward_core.detectors.taught import taught_verdicts
from fogward_core.features.scaling import DIMENSION, scale
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.jobs import catch_up
from fogward_core.models.priors import read_prior
from fogward_proto.pki.authority import create_fleet
from tests.agent.harness import Agent, ask
from tests.aggregator.harness import Server
from tests.released.archive import unpack
from tests.released.test_released import FLEET, opened, settings_of
from tests.waiting import free_port, in_event_loop, until


def stored_attacks(saver):
    examples = saver._files.database.read_examples()
    return scale(examples.context[examples.attack])


def share_taught(detector, features):
    catch_up(detector)
    return taught_verdicts(detector, features).taught.mean()


@in_event_loop
async def test_a_gateway_learns_its_labels_and_corrections_anew(released, caplog):
    pytest.importorskip("onnxruntime")
    for _ in range(2):  # as released, and as today's code has saved it
        async with opened(settings_of(released, "node-1")) as (deployer, saver):
            detector, attacks = deployer.node.detector, stored_attacks(saver)
            assert deployer.node.basis.startswith("pooled/features-2/")
            assert share_taught(detector, attacks) > 0.9
            attacks[:, 56:] = 1  # a live flow has the features that a stored one lacks
            assert detector.taught(attacks).mean() > 0.9
            assert detector.export_corrections()["sums"][:, 0] == pytest.approx([ORDER_WEIGHT, 0])
            assert [each.id for each in saver.checkpoints().statuses(time.monotonic())] == [1, 0]
    assert caplog.text.count("learned anew from the stored labels") == 1
    assert len(list((released / "node-1").glob("pooled.*.safetensors"))) == 1

    async with opened(settings_of(released, "node-1")) as (deployer, saver):
        detector = deployer.node.detector
        await saver.roll_back(0)
        assert not detector.export()["sums"].any()
        await saver.roll_back(1)
        assert share_taught(detector, stored_attacks(saver)) > 0.9
        assert detector.export_corrections()["sums"][0, 0] == pytest.approx(ORDER_WEIGHT)


@in_event_loop
async def test_an_upgraded_gateway_tells_its_peers_at_once(released):
    pytest.importorskip("onnxruntime")
    async with opened(settings_of(released, "node-1")) as (deployer, _):
        summary = deployer.node.ledger.draft(time.monotonic())
        assert summary.basis == deployer.node.basis
        assert summary.version.counter > 1
        assert summary.tensors["sums"][1, 0] > 0


def lone_settings(folder, detector):
    unpack(folder, "0.1.0-detectors")
    return load_settings(None, {"state_dir": folder / detector, "detector": detector})


@pytest.mark.parametrize("name", ["threshold", "linucb", "hats", "fhats"])
@in_event_loop
async def test_a_detector_without_a_prior_is_widened_and_so_are_its_checkpoints(tmp_path, name):
    settings, before = lone_settings(tmp_path, name), make_detector(name, 56)
    before.load(load_file(settings.state_dir / f"{name}.safetensors"))
    deployer, metrics = Deployer("a", settings), AgentMetrics("a", name)
    async with open_store(deployer.node, None, settings, metrics) as saver:
        detector, attacks = deployer.node.detector, stored_attacks(saver)
        expected = before.decide(attacks).score
        assert detector.dimension == DIMENSION
        np.testing.assert_allclose(detector.decide(attacks).score, expected, atol=1e-3)
        await saver.roll_back(1)
        assert not np.allclose(detector.decide(attacks).score, expected, atol=1e-3)
        await saver.roll_back(2)
        np.testing.assert_allclose(detector.decide(attacks).score, expected, atol=1e-3)
    assert metrics.problems.listed() == []


def test_a_state_of_another_shape_or_start_is_not_widened():
    old, untaught = (make_detector("hats", each).save() for each in (56, DIMENSION))
    assert widened(old, "hats/features-1", untaught, "hats/features-2")
    assert not widened(old, "hats/features-1/from-0123", untaught, "hats/features-2")
    assert not widened(untaught, "hats/features-2", old, "hats/features-1")
    for odd in ({}, old | {"b": old["b"][:, 1:]}, old | {"b": old["b"][0]}):
        assert not widened(odd, "hats/features-1", untaught, "hats/features-2")


@in_event_loop
async def test_ddql_learns_its_labels_and_its_checkpoints_anew(tmp_path):
    settings = lone_settings(tmp_path, "ddql")
    deployer, metrics = Deployer("a", settings), AgentMetrics("a", "ddql")
    async with open_store(deployer.node, None, settings, metrics) as saver:
        detector, attacks = deployer.node.detector, stored_attacks(saver)
        assert (detector.samples, share_taught(detector, attacks) > 0.9) == (200, True)
        await saver.roll_back(1)
        assert (detector.samples, share_taught(detector, attacks)) == (100, 0)
        await saver.roll_back(2)
        assert (detector.samples, share_taught(detector, attacks) > 0.9) == (200, True)
    assert metrics.problems.listed() == []


@pytest.mark.parametrize("aggregator", [{}, {"aggregator": "hub@127.0.0.1:7480"}])
@in_event_loop
async def test_the_upgrade_neither_spends_nor_refunds_a_privacy_budget(
    released, aggregator, caplog
):
    pytest.importorskip("opendp")
    settings = settings_of(released, "node-3", detector="svm", privacy_epsilon=10, **aggregator)
    account = (settings.state_dir / "privacy.json").read_bytes()
    deployer, metrics = Deployer("node-3", settings), AgentMetrics("a", "svm")
    detector = deployer.node.detector
    detector.privacy = privacy_for(settings, metrics)
    async with open_store(deployer.node, load_keyring(settings).identity, settings, metrics):
        catch_up(detector)
        assert detector.samples == 200
        assert detector.local_training().contribute(detector.starter) is None
        assert np.array_equal(detector.export()["parameters"], detector.starter)
    assert (settings.state_dir / "privacy.json").read_bytes() == account
    assert detector.privacy.budget.rounds_left == 9
    assert "set `prior` to starter-1" in caplog.text


def test_an_aggregator_starts_over_says_so_and_keeps_its_earlier_models(released):
    earlier = {path: path.read_bytes() for path in (released / "hub").glob("*/*")}
    rounds = FedAvgRounds("svm", DIMENSION, read_prior("starter"))
    store = AggregatorStore(released / "hub", FLEET, rounds)
    store.resume()
    store.save()
    assert "upgraded members teach the model anew" in rounds.outcome
    assert len(earlier) == 3
    assert all(path.read_bytes() == content for path, content in earlier.items())


@in_event_loop
async def test_a_half_upgraded_fleet_says_what_it_does_not_share(tmp_path):
    """With `starter-1`, a node or an aggregator has the basis of the first release."""
    create_fleet(keys := tmp_path / "keys", 2, aggregators=["hub"])
    hub, listen = Server(keys, "hub", ("--prior", "starter-1")).start(), f"127.0.0.1:{free_port()}"
    common = {"detector": "svm", "gossip_interval": 0.2, "aggregator": hub.address}
    old = Agent(tmp_path, "node-1").start(
        keys=keys / "node-1", prior="starter-1", gossip_listen=listen, gossip_interval=0.2
    )
    new = Agent(tmp_path, "node-2").start(
        keys=keys / "node-2", gossip_listen=f"127.0.0.1:{free_port()}", peers=listen, **common
    )
    try:
        await until(lambda: "turns this node away" in new.log and "node-2: it" in old.log)
        (problem,) = (await ask(new, "status"))["problems"]
        assert "the aggregator 'svm/features-1/" in problem["text"]
        assert (await ask(old, "status"))["not_sharing"] == ["node-2"]
        await old.reaches("gossip_exchanges_total{outcome=ok}", 1)
        assert old.log.count("no summaries pass") <= 2  # as caller and as callee
    finally:
        assert [await each.stop() for each in (old, new, hub)] == [0, 0, 0]


def test_a_peer_on_other_features_is_told_apart_from_one_with_another_prior():
    ours = "pooled/features-2/map-0123"
    assert "once both are upgraded" in basis_difference("pooled/features-1/map-1684c7b4", ours)
    assert basis_difference("pooled/features-2/map-4567", ours).startswith("it runs")
