import asyncio
import json
import sqlite3
import time
import zlib
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.runtime.problems import Problems
from fogward_agent.store import profiles_file
from fogward_agent.store import saver as saver_module
from fogward_agent.store.database.state_db import Orders, StateDatabase
from fogward_agent.store.opening import open_store
from fogward_agent.store.profiles_file import ProfilesFile
from fogward_agent.store.save_schedule import UnsavedLabels
from fogward_agent.store.saver import MAX_WRITE_BURST, WRITES_PER_DAY
from fogward_agent.store.tensor_file import TensorFile
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.base.kinds import Kind
from fogward_core.base.teachers import Teacher
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action, Labels
from fogward_core.detectors.pooled.detector import MIN_WEIGHT
from fogward_core.detectors.registry import DETECTOR_NAMES, make_detector
from fogward_core.devices.allowlist import Allowance
from fogward_core.features.context import CONTEXT
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_core.labels.processor import Examples, TeachingResult
from fogward_core.labels.selection import FlowSelection
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_core.response.expectations import Expectation
from fogward_core.response.sanctions import Sanction, SavedOffender
from fogward_proto.pki.identity import Identity
from tests.agent.harness import SCANNER, scan
from tests.flows import Opinionated, flows, outside_addresses
from tests.waiting import in_event_loop, until

MODEL, HABITS = "pooled.safetensors", "habits.safetensors"


def new_node(detector="pooled"):
    return Node("node-1", make_detector(detector, DIMENSION))


def store(node, folder, identity=None, **settings):
    return open_store(
        node, identity, Settings(state_dir=folder, **settings), AgentMetrics("a", "b")
    )


def teach(node, saver):
    batch = scan(0, 20)
    node.judge(batch, 0.0)
    node.teach(Labels(batch.id, batch.id % 2 == 0), 0.0)
    saver.queue_new_labels()


def lesson(ids, attack, teacher=Teacher.FEEDBACK, context=None, replaced=()):
    ids, size = np.array(ids, np.uint64), len(ids)
    context = np.zeros((size, len(CONTEXT)), np.float32) if context is None else context
    columns = np.full(size, attack), context, np.full(size, teacher), np.full(size, 0.5)
    return TeachingResult(teacher, Examples(ids, *columns), np.array(replaced, np.uint64), 0, 0, 0)


def live(node, first_minute, minutes):
    """A device's steady traffic, which becomes its habit."""
    node.judge(flows(minutes, at=60 * first_minute, gap=60), 0.0)


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "state.db")) as database, database:
        return database.execute(statement).fetchall()


@in_event_loop
async def test_each_detector_keeps_its_own_model_and_an_idle_run_writes_nothing(tmp_path):
    taught = {name: new_node(name) for name in DETECTOR_NAMES}
    for node in taught.values():
        async with store(node, tmp_path) as saver:
            teach(node, saver)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    for name, node in taught.items():
        async with store(restored := new_node(name), tmp_path):
            np.testing.assert_equal(restored.detector.save(), node.detector.save())
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == written


@in_event_loop
async def test_learning_is_saved_periodically_without_a_stop(tmp_path):
    async with store(node := new_node("hats"), tmp_path, save_interval=0.05) as saver:
        teach(node, saver)
        await until(lambda: sql(tmp_path, "SELECT count(*) FROM examples") == [(20,)])
        assert (tmp_path / "hats.safetensors").exists()


@in_event_loop
async def test_summaries_of_another_fleet_are_left_out(tmp_path, keys, foreign_keys):
    ours, theirs = Identity.load(keys / "node-1"), Identity.load(foreign_keys / "node-1")
    async with store(node := new_node(), tmp_path, ours) as saver:
        teach(node, saver)
        released = await until(node.ledger.digest)
    for identity, digest in ((ours, released), (theirs, {})):
        async with store(restored := new_node(), tmp_path, identity):
            assert restored.ledger.digest() == digest


def test_times_stand_still_across_a_reboot(tmp_path):
    block = Sanction("10.0.0.1", Action.BLOCK, 1.0, 1.7e9, 900.0, "scanned")
    mac = "02:00:00:00:00:01"
    narrow = replace(
        block,
        host="10.0.0.2",
        mac=mac,
        kind=Kind.SCAN,
        peers=("192.0.2.1", "example.org"),
        stops=(TrafficMatch(None, 6, 443), TrafficMatch("192.0.2.1")),
        keeps=(TrafficMatch("2001:db8::1", 17, 0),),
    )
    summary = Summary("node-2", Version(0, 1), "basis", {}, b"sealed")
    with closing(StateDatabase(tmp_path, 5000.0, 10)) as database:
        database.write(5000.0, Orders([SavedOffender("10.0.0.9", 1, 5.0, None)]))
        for passed in (0, 100):
            offenders = [
                SavedOffender("10.0.0.1", 2, 900.0 - passed, block),
                SavedOffender("fd00::2", 3, -10.0 - passed, None, blocks=2),
                SavedOffender(mac, 0, 500.0 - passed, narrow),
                SavedOffender(
                    "2001:db8::", 0, 400.0 - passed, replace(block, host="2001:db8::/64")
                ),
            ]
            allowlist = [
                Allowance("10.1.0.0/16", None, ""),
                Allowance("::9/128", 600 - passed, "x"),
            ]
            expected = [
                Expectation(mac, Kind.SCAN),
                Expectation(mac, Kind.SCAN, "10.0.0.0/8", 700.0 - passed),
                Expectation("10.0.0.3", Kind.BEACON, "example.org"),
            ]
            orders = Orders(offenders, allowlist, 300.0 - passed, expected)
            database.write(5010.0 + passed, orders, [HeldSummary(summary, 7.0 + passed)])
    sql(tmp_path, "UPDATE clock SET boot = 'an earlier one', uptime = 0")
    with closing(StateDatabase(tmp_path, 3.0, 10)) as database:
        found = database.read_orders()
        assert (set(found.offenders), *found[1:]) == (set(offenders), allowlist, 200.0, expected)
        assert database.read_summaries(3.0) == [(b"sealed", 107.0)]


@in_event_loop
async def test_downtime_within_one_boot_counts_even_after_a_run_that_saved_nothing(tmp_path):
    block = Sanction("10.0.0.1", Action.BLOCK, 1.0, 1.7e9, 900.0, "scanned")
    orders = Orders([SavedOffender("10.0.0.1", 0, 900, block)], [Allowance("::9", 600, "")], 300)
    with closing(StateDatabase(tmp_path, 0.0, 10)) as database:
        database.write(0.0, orders)
    sql(tmp_path, "UPDATE clock SET boot = 'an earlier one'")
    with pytest.raises(ExceptionGroup):
        async with store(new_node(), tmp_path):
            raise ExceptionGroup("a crash", [RuntimeError()])
    sql(tmp_path, "UPDATE clock SET uptime = uptime - 200")
    async with store(node := new_node(), tmp_path):
        now = time.monotonic()
        (standing,), (allowed,) = (
            node.responder.standing(now),
            node.responder.allowlist.entries(now),
        )
        left = standing.seconds_left, allowed.seconds_left, node.quiet.seconds_left(now)
    assert left == pytest.approx((700, 400, 100), abs=30)


@in_event_loop
async def test_habits_wait_for_their_hour_or_an_order_or_the_stop(tmp_path, monkeypatch):
    path = tmp_path / HABITS
    async with store(node := new_node(), tmp_path, save_interval=0.05) as saver:
        live(node, 0, 20)
        await until((tmp_path / MODEL).exists)
        await saver.save_order(learning=False)
        assert node.habits.devices == 1 and not path.exists()
        await saver.save_order(learning=True)
        assert path.exists()
        live(node, 20, 20)
    monkeypatch.setattr(saver_module, "HABIT_SECONDS", 0.02)
    async with store(restored := new_node(), tmp_path):
        np.testing.assert_equal(restored.habits.save(), node.habits.save())
        written = path.stat().st_mtime_ns
        await asyncio.sleep(0.1)
        assert path.stat().st_mtime_ns == written
        live(restored, 40, 20)
        await until(lambda: path.stat().st_mtime_ns != written)


@in_event_loop
async def test_profiles_are_saved_hourly_and_at_the_stop_and_large_ones_less_often(
    tmp_path, monkeypatch
):
    path = tmp_path / "profiles.safetensors"
    async with store(node := new_node(), tmp_path) as saver:
        live(node, 0, 20)
        await saver.save_order(learning=False)
        assert not path.exists()
    (device,) = (each.as_json() for each in node.devices())
    assert device["destinations"] == [{"address": "192.0.2.1", "ports": [443]}]

    monkeypatch.setattr(saver_module, "HABIT_SECONDS", 0.02)
    async with store(restored := new_node(), tmp_path):
        assert [each.as_json() for each in restored.devices()] == [device]
        written, habits = path.read_bytes(), (tmp_path / HABITS).read_bytes()
        live(restored, 20, 20)
        await until(lambda: (tmp_path / HABITS).read_bytes() != habits)
        assert path.read_bytes() == written, "even this file is too large for that pace"
    monkeypatch.setattr(profiles_file, "MAX_BYTES_PER_SECOND", 1e9)
    async with store(restored := new_node(), tmp_path):
        written = path.read_bytes()
        live(restored, 40, 20)
        await until(lambda: path.read_bytes() != written)


@in_event_loop
async def test_what_a_label_changes_in_a_profile_is_saved_with_the_order(tmp_path):
    async with store(node := new_node(), tmp_path) as saver:
        live(node, 0, 20)
        await saver.save_order(learning=True)
        node.correct(FlowSelection("192.168.1.5"), True, 0.0)
        await saver.save_order(learning=True)
        ProfilesFile(tmp_path, Problems()).restore((restored := new_node()).profiles.load)
    assert [each.accused for profile in restored.profiles for each in profile.contacts()] == [True]


@pytest.mark.parametrize("content", [b"not zlib", zlib.compress(b"{"), zlib.compress(b"[{}]")])
@in_event_loop
async def test_profiles_with_a_right_checksum_and_wrong_content_are_set_aside(tmp_path, content):
    file = TensorFile(tmp_path, "profiles", "zlib-json", Problems())
    file.write_if_changed({"profiles": np.frombuffer(content, np.uint8)})
    async with store(node := new_node(), tmp_path):
        assert not node.devices()
    assert (tmp_path / "profiles.safetensors.damaged-1").exists()


@in_event_loop
async def test_a_model_is_rebuilt_from_each_flows_last_label_with_its_teacher(tmp_path):
    async with store(node := new_node(), tmp_path) as saver:
        teach(node, saver)
        node.correct(FlowSelection(SCANNER), False, 0.0)
        await saver.save_order(learning=True)
        examples = saver._files.database.read_examples()
    assert (len(examples), set(examples.teacher), examples.attack.any()) == (
        20,
        {Teacher.OPERATOR},
        False,
    )
    (tmp_path / MODEL).unlink()
    async with store(rebuilt := new_node(), tmp_path):
        found, meant = (each.detector.export_corrections()["sums"] for each in (rebuilt, node))
        np.testing.assert_allclose(found, meant, rtol=1e-4, atol=1e-4)
        assert not rebuilt.detector.export()["sums"].any()


def test_no_other_label_displaces_the_operators(tmp_path):
    other_flow = np.ones((1, len(CONTEXT)), np.float32)
    lessons = [
        lesson([1, 2], False, Teacher.OPERATOR),
        lesson(range(100, 200), False),
        lesson([1], True, Teacher.DECOY, other_flow, replaced=[1]),
    ]
    with closing(StateDatabase(tmp_path, 0.0, max_examples=6)) as database:
        database.write(0.0, Orders(), lessons=lessons)
    assert sql(tmp_path, "SELECT flow_id, teacher, weight FROM examples") == [
        ("1", "operator", 0.5),
        ("2", "operator", 0.5),
        ("199", "feedback", 0.5),
        ("1", "decoy", 0.5),
    ]


def test_a_full_disk_costs_the_operators_labels_last():
    node = new_node()
    lessons = [lesson([1], True, Teacher.OPERATOR), lesson([2], True), lesson([3], True)]
    node.label_processor.lessons += lessons
    unsaved = UnsavedLabels(node.label_processor, AgentMetrics("a", "b"))
    unsaved.collect()
    unsaved.shed(max_examples=2)
    assert list(unsaved.lessons) == [lessons[0], lessons[2]]


def test_examples_are_bounded_by_class_and_name_their_columns(tmp_path):
    ids = 2**64 - 50 + np.arange(50, dtype=np.uint64)
    context = np.arange(50 * len(CONTEXT), dtype=np.float32).reshape(50, -1)
    with closing(StateDatabase(tmp_path, 0.0, max_examples=10)) as database:
        database.write(0.0, Orders(), lessons=[lesson(ids, np.arange(50) < 2, context=context)])
    rows = sql(tmp_path, "SELECT flow_id, context, columns FROM examples JOIN layouts ON layout=id")
    assert {int(flow): np.frombuffer(blob, "<f4").tolist() for flow, blob, _ in rows} == {
        int(ids[row]): context[row].tolist() for row in (0, 1, 45, 46, 47, 48, 49)
    }
    assert json.loads(rows[0][2]) == list(CONTEXT)


@in_event_loop
async def test_a_model_for_another_prior_is_kept_and_its_labels_are_learned_again(tmp_path):
    async with store(node := new_node(), tmp_path) as saver:
        teach(node, saver)
    old = (tmp_path / MODEL).read_bytes()
    changed = Node("node-1", make_detector("pooled", DIMENSION, prior=read_prior("starter")))
    async with store(changed, tmp_path):
        assert changed.detector.export()["sums"][:, 0].min() >= 10 * MIN_WEIGHT
    assert [path.read_bytes() for path in tmp_path.glob("pooled.*.safetensors")] == [old]
    assert (tmp_path / MODEL).read_bytes() != old


def test_examples_with_other_columns_are_read_by_name(tmp_path):
    context = np.arange(1, len(CONTEXT) + 1, dtype=np.float32)[None]
    with closing(StateDatabase(tmp_path, 0.0, 10)) as database:
        database.write(0.0, Orders(), lessons=[lesson([1], True, context=context)])
    sql(tmp_path, f"UPDATE layouts SET columns = '{json.dumps([*CONTEXT[1:], 'retired'])}'")
    with closing(StateDatabase(tmp_path, 0.0, 10)) as database:
        assert database.read_examples().context.tolist() == [list(range(len(CONTEXT)))]


@pytest.mark.parametrize("short", [True, False])
def test_a_day_long_storm_of_sanctions_makes_few_saves(short):
    budget = WriteBudget(0.0, MAX_WRITE_BURST, WRITES_PER_DAY)
    assert 1440 <= sum(budget.take(now, minor=short) for now in range(86_400)) <= 1640
    assert budget.take(86_400) or not short


@in_event_loop
async def test_forged_sources_fill_no_disk_and_displace_no_device(tmp_path):
    node = new_node()
    node.detector, learner = Opinionated(), node.detector
    node.judge(
        flows(
            30_000,
            src=[host for host in outside_addresses(1000) for _ in range(30)],
            gap=0,
            handshake=0,
        ),
        0,
    )
    node.judge(flows(30, gap=0, handshake=0), 0)
    node.detector = learner
    async with store(node, tmp_path):
        assert len(node.responder.standing(0)) == 1001
    saved = sql(tmp_path, "SELECT host FROM offenders")
    assert len(saved) == 101
    assert ("192.168.1.5",) in saved
