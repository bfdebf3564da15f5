import shutil
from contextlib import closing
from dataclasses import astuple

import numpy as np
import psutil

from fogward_agent.store import saver as saver_module
from fogward_agent.store.database.state_db import Orders, StateDatabase
from fogward_agent.store.save_schedule import (
    MAX_LABELS_BEHIND,
    MODEL_SECONDS,
    SUMMARY_SECONDS,
    SaveSchedule,
)
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Labels
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_core.labels.processor import Examples
from tests.agent.harness import scan
from tests.agent.store.test_saver import MODEL, lesson, new_node, sql, store
from tests.flows import flows
from tests.waiting import in_event_loop, until


@in_event_loop
async def test_labels_that_only_the_examples_hold_outlast_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(saver_module, "PAUSE_SECONDS", 0)
    live, crashed, files = tmp_path / "live", tmp_path / "crashed", []
    async with store(node := new_node(), live, save_interval=0.05) as saver:
        for first in (0, 20, 40):
            node.judge(batch := scan(first, 20), 0.0)
            node.teach(Labels(batch.id, batch.id % 2 == 0), 0.0)
            saver.queue_new_labels()
            await until(lambda n=first + 20: sql(live, "SELECT count(*) FROM examples") == [(n,)])
            files.append((live / MODEL).read_bytes())
        shutil.copytree(live, crashed)
    assert files[0] == files[1] == files[2] != (live / MODEL).read_bytes()
    async with store(restored := new_node(), crashed):
        found, meant = (each.detector.save() for each in (restored, node))
    assert found["shelf.added"].sum() == meant["shelf.added"].sum() == 60


def test_the_model_is_spared_only_while_the_examples_can_stand_in():
    schedule, few = SaveSchedule("node-1"), [lesson([1], True)]
    assert not schedule.can_skip_model([], 9000, 0.0)
    schedule.saved([], few, 0.0)
    schedule.saved([], [lesson(range(MAX_LABELS_BEHIND - 1), True)], 1.0)
    assert schedule.can_skip_model(few, 9000, MODEL_SECONDS - 1)
    assert not schedule.can_skip_model(few, 9000, MODEL_SECONDS)
    assert not schedule.can_skip_model(2 * few, 9000, 2.0)
    assert not schedule.can_skip_model([lesson([1], True, replaced=[1])], 9000, 2.0)
    assert not schedule.can_skip_model([lesson([1], True, Teacher.OPERATOR)], 9000, 2.0)
    assert not schedule.can_skip_model(few, MAX_LABELS_BEHIND - 1, 2.0)
    schedule.require_model()
    assert not schedule.can_skip_model([], 9000, 2.0)


def test_the_operators_labels_take_from_the_room_that_others_are_sure_of(tmp_path):
    with closing(StateDatabase(tmp_path, 0.0, 600)) as database:
        assert database.guaranteed_room == 297
        database.write(0.0, Orders(), lessons=[lesson(range(290), True, Teacher.OPERATOR)])
        assert database.guaranteed_room == 7
    with closing(StateDatabase(tmp_path, 0.0, 600)) as database:
        assert database.guaranteed_room == 7


def test_labels_that_came_in_pairs_weigh_no_more_when_they_are_learned_again():
    live, restored, calls = new_node(), new_node(), flows(190, gap=5)
    for first in range(0, len(calls), 2):
        live.judge(pair := calls[first : first + 2], 0.0)
        live.teach(Labels(pair.id, np.full(2, True)), 0.0)
    columns = zip(*(astuple(each.learned) for each in live.label_processor.lessons), strict=True)
    restored.label_processor.relearn(Examples(*map(np.concatenate, columns)))
    weight, again = (each.detector.export()["sums"][1, 0] for each in (live, restored))
    assert weight / 2 < again <= weight


def test_known_peers_take_turns_and_no_other_summary_waits():
    schedule, needed = SaveSchedule("node-1"), ["node-1", "operator@node-2"]

    def save(now, *peers):
        held = [
            HeldSummary(Summary(each, Version(0, 1), "", {}), 0.0) for each in (*needed, *peers)
        ]
        schedule.saved(chosen := schedule.choose(held, now), [], now)
        return [each.summary.origin for each in chosen]

    assert save(0.0, "a", "b") == [*needed, "a", "b"]
    assert save(1.0, "a", "b") == [*needed, "a"]
    assert save(2.0, "a", "b", "c") == [*needed, "c"]
    assert save(1.0 + SUMMARY_SECONDS, "a", "b", "c") == [*needed, "b"]


def test_a_summary_that_replaces_another_is_written_once(tmp_path):
    size, written = 400_000, []
    with closing(StateDatabase(tmp_path, 0.0, 10)) as database:
        for number in range(4):
            summary = Summary("node-1", Version(0, number), "basis", {}, bytes([number]) * size)
            database.write(0.0, Orders(), [HeldSummary(summary, 0.0)])
            written.append(psutil.Process().io_counters().write_chars)
        assert database.read_summaries(0.0) == [(summary.sealed, 0.0)]
    assert written[-1] - written[-2] < 1.5 * size
