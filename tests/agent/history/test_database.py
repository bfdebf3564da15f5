"""The history's file: what it finds, what it drops, and what becomes of a damaged one."""

import sqlite3
from contextlib import closing

import pytest

from fogward_agent.doctor.state_files import state_files
from fogward_agent.history import database
from fogward_agent.history.database import FILE, KEPT_SECONDS, HistoryDatabase, Naming
from fogward_agent.history.entries import Entry, Rank, Selection
from fogward_agent.history.file import HistoryFile
from fogward_agent.runtime.problems import Problems

ADDRESS, MAC, OTHER_MAC = "192.168.1.5", "02:00:00:00:00:05", "02:00:00:00:00:06"
EVERYTHING = Selection(10**6)


def entry(reason="", event="alert", rank=Rank.DEVICE, time=1.7e9, **fields):
    return Entry(time, event, rank, reason, "observe", **fields)


def reasons(store, unsaved=(), **wanted):
    return [each.reason for each in store.find(EVERYTHING._replace(**wanted), unsaved)]


@pytest.fixture
def store(tmp_path):
    with closing(HistoryDatabase.open(tmp_path / FILE)) as opened:
        yield opened


@pytest.mark.parametrize("saved", range(5))
def test_the_filters_find_the_same_whether_entries_are_saved_or_not(store, saved):
    entries = [
        entry("a", "note", time=10, kind="beacon", host=ADDRESS, mac=MAC, peers=("x", "y")),
        entry("b", time=20, kind="scan", host="192.168.1.6", mac=MAC),
        entry("c", "order", time=30, by="ann", order=7),
        entry("d", time=40, kind="scan", host=ADDRESS, mac=OTHER_MAC),
    ]
    store.append(entries[:saved])
    unsaved = entries[saved:]
    numbered = [each._replace(id=n) for n, each in enumerate(entries, 1)]
    assert store.find(EVERYTHING, unsaved) == numbered[::-1]
    for wanted, found in [
        ({"limit": 2, "before": 4}, "cb"),
        ({"since": 20, "until": 40}, "cb"),
        ({"events": ("note", "order")}, "ca"),
        ({"events": ()}, ""),
        ({"mac": MAC}, "ba"),
        ({"mac": MAC, "kind": "scan"}, "b"),
        ({"address": ADDRESS}, "d"),
        ({"address": "192.168.1.6"}, "ba"),
    ]:
        assert reasons(store, unsaved, **wanted) == list(found), wanted


def test_a_device_gets_only_the_recent_entries_of_its_bare_address(store):
    store.append([entry("an earlier holder's", host=ADDRESS)])
    store.append([entry("its own", host=ADDRESS)], elapsed=5000)
    store.append([], elapsed=60, namings=[Naming(ADDRESS, MAC, 3600)])
    assert reasons(store, mac=MAC) == ["its own"]
    assert reasons(store, mac=MAC, address=ADDRESS) == ["its own", "an earlier holder's"]


def test_entries_age_while_the_agent_runs_and_by_no_date(tmp_path):
    for reason, days_off, elapsed, kept in [
        ("a", 0, 0, "a"),
        ("b", 365, 100, "ba"),
        ("c", -14, KEPT_SECONDS - 50, "cb"),
    ]:
        with closing(HistoryDatabase.open(tmp_path / FILE)) as store:
            store.append([entry(reason, time=1.7e9 + days_off * 86_400)], elapsed)
            assert reasons(store) == list(kept)
    with closing(HistoryDatabase.open(tmp_path / FILE)) as store:
        store.append([], 2 * KEPT_SECONDS)
        store.append([entry()])
        assert [each.id for each in store.find(EVERYTHING)] == [4]


def test_a_storm_in_a_full_file_pushes_out_only_its_own_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_BYTES", 2**19)
    monkeypatch.setattr(database, "MIN_ROWS_PER_RANK", 20)
    monkeypatch.setattr(database, "ROWS_DROPPED_AT_ONCE", 50)
    with closing(HistoryDatabase.open(tmp_path / FILE)) as store:
        store.append([entry("order", "order", Rank.ORDER), entry("alert")] * 100)
        for _ in range(50):
            store.append([entry("x" * 200, "note", Rank.NOTE)] * 50)
            store.append([entry("y" * 200, "sanction", Rank.OUTSIDE)] * 50)
        assert len(reasons(store, events=("order", "alert"))) == 200
        assert len(reasons(store, events=("sanction",))) >= 20
        assert 500 < len(reasons(store, events=("note",))) < 2000
    assert (tmp_path / FILE).stat().st_size < 2**19 * 1.1


def drop_table(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("DROP TABLE agent")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"no database" * 500),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096),
        drop_table,
    ],
)
def test_a_damaged_file_is_found_by_doctor_set_aside_and_begun_anew(tmp_path, damage):
    with closing(HistoryDatabase.open(tmp_path / FILE)) as store:
        store.append([entry("old")] * 500)
    assert [each[0] for each in state_files(tmp_path, False)] == ["ok"]
    damage(tmp_path / FILE)
    assert [each[0] for each in state_files(tmp_path, False)] == ["failed"]
    problems = Problems()
    with closing(HistoryFile(tmp_path, problems)) as file:
        assert file.append([entry("new")], 0, "observe", [])
        assert reasons(file) == ["new"]
    (problem,) = problems.listed()
    assert "The history begins anew. It is kept as history.db.damaged-1" in problem.text


def test_a_newer_file_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content, problems = (tmp_path / FILE).read_bytes(), Problems()
    with closing(HistoryFile(tmp_path, problems)) as file:
        assert not file.append([entry()], 0, "observe", [])
        assert reasons(file, [entry("unsaved")]) == ["unsaved"]
    assert "has format 99" in problems.listed()[0].text
    assert (tmp_path / FILE).read_bytes() == content
