"""The checkpoints of a model, in the real store."""

import asyncio
import time

import numpy as np
import pytest

from fogward_agent.store import checkpoints as checkpoints_module
from fogward_agent.store.checkpoints import CheckpointList, CheckpointRecord
from fogward_core.base.verdicts import Labels
from fogward_core.detectors.registry import DETECTOR_NAMES
from fogward_core.errors import InputError
from tests.agent.harness import scan
from tests.agent.store.test_saver import MODEL, lesson, new_node, sql, store
from tests.waiting import in_event_loop

HOUR, DAY = 3600, 86_400
STATE = {"weights": np.zeros(1)}


def new_checkpoints():
    return CheckpointList(CheckpointRecord("basis", (), 1, 0, 1, ()), STATE, clock=lambda now: now)


def learn(checkpoints, now, labels=1):
    checkpoints.note([lesson(range(labels), True)])
    checkpoints.keep_if_due(STATE, now)


def teach(node, first_id, count):
    batch = scan(first_id, count)
    node.judge(batch, 0.0)
    node.teach(Labels(batch.id, batch.id % 2 == 0), 0.0)


def listed(saver):
    statuses = saver.checkpoints().statuses(time.monotonic())
    return [(each.id, each.labels_since, each.labels_withdrawn) for each in statuses]


async def roll_back(saver, checkpoint):
    _, undo = await saver.roll_back(checkpoint)
    await saver.save_order(learning=True)
    return undo


@pytest.fixture
def at_every_save(monkeypatch):
    monkeypatch.setattr(checkpoints_module, "SECONDS_APART", 0)


def test_a_month_of_learning_leaves_the_last_hours_and_the_last_week():
    checkpoints, written = new_checkpoints(), 0
    for now in range(0, 30 * DAY + 12 * HOUR + 1, 300):
        learn(checkpoints, now)
        written += len((record := checkpoints.record()).unsaved)
        checkpoints.saved(record)
    hours = [each.age / HOUR for each in checkpoints.statuses(now)[:-1]]
    assert hours == [0, 1, 2, 3, 4, *range(13, 7 * 24, 24)]
    assert written == 30 * 24 + 12
    assert checkpoints.at_least(90 * 60, now).age == 2 * HOUR
    assert checkpoints.at_least(6 * HOUR, now).age == 13 * HOUR
    assert checkpoints.at_least(20 * DAY, now).id == 0


def test_an_idle_node_takes_no_checkpoint_and_loses_none():
    checkpoints = new_checkpoints()
    for hour in range(1, 4):
        learn(checkpoints, hour * HOUR)
    for day in range(1, 60):
        checkpoints.keep_if_due(STATE, day * DAY)
    learn(checkpoints, 60 * DAY, labels=50)
    assert [each.labels_since for each in checkpoints.statuses(60 * DAY)] == [0, 50, 51, 52, 53]


def test_an_age_never_brings_back_what_a_rollback_took_out():
    checkpoints = new_checkpoints()
    learn(checkpoints, HOUR)
    learn(checkpoints, 2 * HOUR, labels=50)
    assert checkpoints.go_back(1, STATE, 3 * HOUR) == 2
    learn(checkpoints, 4 * HOUR)
    assert checkpoints.at_least(2 * HOUR, 5 * HOUR).id == 1
    assert checkpoints.with_id(2, 5 * HOUR) == (2, 3 * HOUR, 1, 50, False)


def test_rollbacks_and_a_disk_that_stays_full_keep_few_states():
    checkpoints = new_checkpoints()
    for hour in range(1, 400):
        learn(checkpoints, hour * HOUR)
        learn(checkpoints, hour * HOUR)
        undo = checkpoints.go_back(checkpoints.at_least(HOUR, hour * HOUR).id, STATE, hour * HOUR)
        assert checkpoints.unwritten_state(undo) is STATE
        assert len(checkpoints.record().unsaved) <= 16


@pytest.mark.parametrize("detector", DETECTOR_NAMES)
@in_event_loop
async def test_every_detector_goes_back_and_forth_across_restarts(
    tmp_path, detector, at_every_save
):
    async with store(node := new_node(detector), tmp_path) as saver:
        teach(node, 0, 20)
        await saver.save_order(learning=True)
        good = node.detector.save()
        teach(node, 20, 30)
        bad = node.detector.save()
        assert listed(saver) == [(1, 30, 0), (0, 50, 0)]
        assert await roll_back(saver, 1) == 2
    async with store(node := new_node(detector), tmp_path) as saver:
        assert listed(saver) == [(2, 0, 30), (1, 0, 0), (0, 20, 0)]
        for state, target, undo in ((good, 0, 1), (new_node(detector).detector.save(), 2, 0)):
            np.testing.assert_equal(learned(node.detector.save()), learned(state))
            assert await roll_back(saver, target) == undo
        np.testing.assert_equal(learned(node.detector.save()), learned(bad))


def learned(state):
    """Without a note of what work is due."""
    return {name: each for name, each in state.items() if name != "counts"}


@in_event_loop
async def test_a_rebuilt_model_learns_only_the_labels_that_stand(tmp_path, at_every_save):
    async def rebuilt_from():
        (tmp_path / MODEL).unlink()
        async with store(rebuilt := new_node(), tmp_path):
            return (rebuilt.detector.save()["shelf.weight"] > 0).sum()

    async with store(node := new_node(), tmp_path) as saver:
        teach(node, 0, 20)
        await saver.save_order(learning=True)
        teach(node, 20, 30)  # not yet on the disk
        _, undo = await saver.roll_back(1)
        teach(node, 50, 4)
    assert await rebuilt_from() == 24
    async with store(new_node(), tmp_path) as saver:
        await roll_back(saver, undo)
    assert await rebuilt_from() == 50


@in_event_loop
async def test_a_label_that_comes_during_a_rollback_is_in_its_undoing(tmp_path, at_every_save):
    async with store(node := new_node(), tmp_path) as saver:
        teach(node, 0, 20)
        await saver.save_order(learning=True)
        order = asyncio.create_task(roll_back(saver, 1))
        await asyncio.sleep(0)  # it now waits for the disk
        teach(node, 20, 5)
        assert await order == 2
        assert listed(saver) == [(2, 0, 5), (1, 0, 0), (0, 20, 0)]


@in_event_loop
async def test_ages_ignore_the_date_and_a_reboot_makes_nothing_older(tmp_path, monkeypatch):
    async with store(new_node(), tmp_path):
        pass
    sql(tmp_path, f"UPDATE clock SET seconds = {HOUR}")
    async with store(node := new_node(), tmp_path):
        teach(node, 0, 20)
    monkeypatch.setattr(time, "time", lambda: 4e9)
    for change in ("uptime = uptime - 7200", "boot = 'an earlier one'"):
        sql(tmp_path, f"UPDATE clock SET {change}")
        async with store(new_node(), tmp_path) as saver:
            newest = saver.checkpoints().statuses(time.monotonic())[0]
        assert newest.age == pytest.approx(7200, abs=120)


@in_event_loop
async def test_a_damaged_or_unknown_or_foreign_checkpoint_changes_nothing(tmp_path, at_every_save):
    async with store(node := new_node(), tmp_path):
        teach(node, 0, 20)
    sql(tmp_path, "UPDATE checkpoints SET state = substr(state, 1, 999)")
    async with store(node := new_node(), tmp_path) as saver:
        teach(node, 20, 5)
        before = node.detector.save()
        for wanted, complaint in ((1, "checkpoint 1 is damaged"), (7, "no checkpoint 7")):
            with pytest.raises(InputError, match=complaint):
                await saver.roll_back(wanted)
        np.testing.assert_equal(node.detector.save(), before)
        assert listed(saver) == [(1, 5, 0), (0, 25, 0)]
    async with store(new_node("hats"), tmp_path) as saver:
        assert listed(saver) == [(0, 25, 0)]
