import shutil
from contextlib import closing
from dataclasses import astuple

import numpy as np
import psutil

from fogward_agent.store import saver as keeping
from fogward_agent.store.database import Database, Orders
from fogward_agent.store.save_schedule import (
    MODEL_SECONDS,
    MOST_LABELS_BEHIND,
    SECONDS_A_SUMMARY,
    Thrift,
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
    monkeypatch.setattr(keeping, "REST_SECONDS", 0)
    live, crashed, files = tmp_path / "live", tmp_path / "crashed", []
    async with store(node := new_node(), live, save_interval=0.05) as keeper:
        for first in (0, 20, 40):
            node.judge(batch := scan(first, 20), 0.0)
            node.teach(Labels(batch.id, batch.id % 2 == 0), 0.0)
            keeper.collect_lessons()
            await until(lambda n=first + 20: sql(live, "SELECT count(*) FROM examples") == [(n,)])
            files.append((live / MODEL).read_bytes())
        shutil.copytree(live, crashed)
    assert files[0] == files[1] == files[2] != (live / MODEL).read_bytes()
    async with store(restored := new_node(), crashed):
        found, meant = (each.detector.save() for each in (restored, node))
    assert found["shelf.added"].sum() == meant["shelf.added"].sum() == 60


def test_the_model_is_spared_only_while_the_examples_can_stand_in():
    thrift, few = Thrift("node-1"), [lesson([1], True)]
    assert not thrift.spares_model([], 9000, 0.0)
    thrift.saved([], few, 0.0)
    thrift.saved([], [lesson(range(MOST_LABELS_BEHIND - 1), True)], 1.0)
    assert thrift.spares_model(few, 9000, MODEL_SECONDS - 1)
    assert not thrift.spares_model(few, 9000, MODEL_SECONDS)
    assert not thrift.spares_model(2 * few, 9000, 2.0)
    assert not thrift.spares_model([lesson([1], True, replaced=[1])], 9000, 2.0)
    assert not thrift.spares_model([lesson([1], True, Teacher.OPERATOR)], 9000, 2.0)
    assert not thrift.spares_model(few, MOST_LABELS_BEHIND - 1, 2.0)
    thrift.need_model()
    assert not thrift.spares_model([], 9000, 2.0)


def test_the_operators_labels_take_from_the_room_that_others_are_sure_of(tmp_path):
    with closing(Database(tmp_path, 0.0, 600)) as database:
        assert database.sure_room == 297
        database.write(0.0, Orders(), lessons=[lesson(range(290), True, Teacher.OPERATOR)])
        assert database.sure_room == 7
    with closing(Database(tmp_path, 0.0, 600)) as database:
        assert database.sure_room == 7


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
    thrift, needed = Thrift("node-1"), ["node-1", "operator@node-2"]

    def save(now, *peers):
        held = [
            HeldSummary(Summary(each, Version(0, 1), "", {}), 0.0) for each in (*needed, *peers)
        ]
        thrift.saved(chosen := thrift.choose(held, now), [], now)
        return [each.summary.origin for each in chosen]

    assert save(0.0, "a", "b") == [*needed, "a", "b"]
    assert save(1.0, "a", "b") == [*needed, "a"]
    assert save(2.0, "a", "b", "c") == [*needed, "c"]
    assert save(1.0 + SECONDS_A_SUMMARY, "a", "b", "c") == [*needed, "b"]


def test_a_summary_that_replaces_another_is_written_once(tmp_path):
    size, written = 400_000, []
    with closing(Database(tmp_path, 0.0, 10)) as database:
        for number in range(4):
            summary = Summary("node-1", Version(0, number), "basis", {}, bytes([number]) * size)
            database.write(0.0, Orders(), [HeldSummary(summary, 0.0)])
            written.append(psutil.Process().io_counters().write_chars)
        assert database.read_summaries(0.0) == [(summary.sealed, 0.0)]
    assert written[-1] - written[-2] < 1.5 * size
