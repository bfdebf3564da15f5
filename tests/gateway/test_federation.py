"""Eight real agents, with real faults between them."""

from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from fogward_proto.pki.authority import create_fleet
from tests.gateway.mesh import PORT, PROGRAMS, Mesh
from tests.gateway.premises import eventually
from tests.gateway.testbed import Bed, missing

SAME = 0.005
FIRST_IDS = count(1000, 1000)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    if reason := missing(*PROGRAMS):
        pytest.skip(reason)
    with Bed() as bed, ExitStack() as stack:
        made = Mesh(bed, stack, tmp_path_factory.mktemp("mesh"))
        yield made
    assert not any("Traceback" in agent.log for agent in made.agents.values())


@pytest.fixture
def mesh(running):
    running.await_acquaintance()
    return running


def trusted(mesh, name):
    return {peer for peer, each in mesh.peers(name).items() if each["trust"]}


def await_lessons(mesh, pupils, teachers):
    for name in pupils:
        eventually(lambda: trusted(mesh, name) >= set(teachers) - {name})  # noqa: B023


def scores(mesh):
    return np.array(mesh.client("scores", next(FIRST_IDS), *mesh.names))


def test_a_partition_with_a_lesson_on_each_side_heals_to_one_model(mesh):
    left, right = mesh.names[:4], mesh.names[4:]  # both seeds are on the left
    with mesh.partition(left):
        mesh.client("teach", next(FIRST_IDS), "node-3", "node-6")
        await_lessons(mesh, left, ["node-3"])
        await_lessons(mesh, right, ["node-6"])
        apart = scores(mesh)
        eventually(lambda: all(mesh.states("node-5")[name] != "alive" for name in left))
        assert "node-3" not in trusted(mesh, "node-5")
    assert np.ptp(apart[:4], axis=0).max() < SAME and np.ptp(apart[4:], axis=0).max() < SAME
    assert np.abs(apart[0] - apart[4]).max() > 4 * SAME

    await_lessons(mesh, mesh.names, ["node-3", "node-6"])
    assert np.ptp(scores(mesh), axis=0).max() < SAME


def test_verdicts_and_lessons_keep_flowing_past_packet_loss_and_a_frozen_seed(mesh):
    awake = mesh.names[1:]
    with mesh.loss(20), mesh.frozen("node-1"):
        mesh.client("teach", next(FIRST_IDS), "node-8")
        assert len(mesh.client("latencies", next(FIRST_IDS), 14, *awake)) == 14
        await_lessons(mesh, awake, ["node-8"])
        eventually(lambda: mesh.states("node-4")["node-1"] != "alive")
        eventually(lambda: mesh.dropped("node-4"))
    await_lessons(mesh, ["node-1"], ["node-8"])


def test_no_key_another_fleets_key_and_a_revoked_key_are_refused(mesh, tmp_path):
    create_fleet(tmp_path / "foreign", ["node-9"])
    keys = mesh.keys / "node-1", tmp_path / "foreign" / "node-9", mesh.keys / "node-9"

    def answers():
        return mesh.client("knock", f"node-7@{mesh.address['node-7']}:{PORT}", *keys)

    assert answers() == ["UNAVAILABLE", "UNAVAILABLE", "OK"]
    mesh.agents["node-2"].command("revoke", "node-9", "--dir", mesh.keys)
    eventually(lambda: "key 1 of node-9" in mesh.agents["node-7"].log)
    assert answers() == ["UNAVAILABLE", "UNAVAILABLE", "PERMISSION_DENIED"]
