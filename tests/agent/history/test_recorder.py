"""When the history writes, and what it does in a storm or without a disk."""

import asyncio
import threading

import pytest

from fogward_agent.history import recorder
from fogward_agent.history.entries import Selection
from fogward_agent.history.file import HistoryFile
from fogward_agent.history.orders import Order
from fogward_agent.history.recorder import MAX_UNSAVED_PER_RANK, History
from fogward_agent.runtime.problems import Problems
from fogward_core.base.addresses import pack_address
from fogward_core.devices.site import Site
from tests.waiting import in_event_loop, until

ADDRESS, MAC = "192.168.1.5", "02:00:00:00:00:05"


def event(name, host=ADDRESS, reason=""):
    return {"event": name, "host": host, "reason": reason, "time": 1.7e9, "mode": "observe"}


def history_in(folder, mode="observe", site=None, problems=None):
    return History(folder, site or Site(), problems or Problems(), lambda: mode)


async def found(history, **wanted):
    return [(e.event, e.reason) for e in await history.find(Selection(10**6, **wanted))]


@pytest.fixture(autouse=True)
def patient_flush(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_ORDER_WAIT", 60)


@pytest.fixture
def writes(monkeypatch):
    """The events of each write that had any."""
    batches, append = [], HistoryFile.append

    def counted(self, entries, *rest):
        batches.extend([[each.event for each in entries]] * bool(entries))
        return append(self, entries, *rest)

    monkeypatch.setattr(HistoryFile, "append", counted)
    monkeypatch.setattr(recorder, "PAUSE_SECONDS", 0)
    return batches


@in_event_loop
async def test_a_note_is_seen_at_once_and_written_with_the_next_alert(tmp_path, writes):
    async with (history := history_in(tmp_path)).running():
        await found(history)
        await history.flush()
        history.add_event(event("note"))
        assert await found(history) == [("note", "")]
        assert writes == []
        history.add_event(event("alert"))
        await until(lambda: writes)
        history.add_event(event("note"))
    assert writes == [["note", "alert"], ["note"]]


@in_event_loop
async def test_a_search_does_not_wait_for_the_check_of_the_file(tmp_path, monkeypatch):
    async with (history := history_in(tmp_path)).running():
        history.add_event(event("alert"))
    checked = threading.Event()
    monkeypatch.setattr(HistoryFile, "saved_mode", lambda _: checked.wait(60) and "observe")
    async with (history := history_in(tmp_path)).running():
        await asyncio.sleep(0)
        history.add_event(event("note"))
        async with asyncio.timeout(30):
            assert await found(history) == [("note", ""), ("alert", "")]
        checked.set()


@in_event_loop
async def test_a_storm_from_outside_neither_delays_nor_displaces_an_alert(
    tmp_path, writes, monkeypatch
):
    monkeypatch.setattr(recorder, "MAX_WRITE_BURST", 10)
    monkeypatch.setattr(recorder, "MAX_ENTRY_BURST", 50)
    async with (history := history_in(tmp_path)).running():
        for n in range(80):
            history.add_event(event("sanction", f"203.0.113.{n}"))
            await found(history, kind="none")
        assert len(writes) <= 6
        assert "lacks 30 of" in (await found(history))[0][1]
        history.add_event(event("alert"))
        await until(lambda: "alert" in writes[-1])
    async with (history := history_in(tmp_path)).running():
        lack, alert, *sanctions = await found(history)
    assert "lacks 30 of the outside hosts' sanctions" in lack[1]
    assert (alert[0], len(sanctions)) == ("alert", 50)


@in_event_loop
async def test_without_a_disk_it_says_so_holds_a_bounded_queue_and_catches_up(tmp_path):
    folder, problems = tmp_path / "unmounted", Problems()
    async with (history := history_in(folder, problems=problems)).running():
        for _ in range(MAX_UNSAVED_PER_RANK + 5):
            history.add_event(event("note"))
        history.add_order(Order("Blocked it.", "ann"))
        await history.flush()
        assert "cannot save" in problems.listed()[0].text
        assert len(await found(history, events=("note",))) == MAX_UNSAVED_PER_RANK
        folder.mkdir()
        await history.flush()
        assert problems.listed() == []
        await asyncio.sleep(0)
    async with (history := history_in(folder)).running():
        kept = await found(history, events=("order", "problem", "recovery"))
    assert sorted(name for name, _ in kept) == ["order", "problem", "problem", "recovery"]


@in_event_loop
async def test_what_a_device_did_before_its_mac_was_known_is_in_its_history(tmp_path):
    site = Site()
    async with (history := history_in(tmp_path, site=site)).running():
        history.add_event(event("alert", reason="its own"))
        site.claim(pack_address(ADDRESS), MAC, 0.0)
        assert await found(history, mac=MAC) == [("alert", "its own")]


@in_event_loop
async def test_a_change_of_mode_between_two_runs_is_an_order(tmp_path):
    for mode in ("enforce", "enforce", "observe", "observe"):
        async with (history := history_in(tmp_path, mode)).running():
            pass
    async with (history := history_in(tmp_path)).running():
        assert await found(history) == [
            ("order", "The mode was set to observe while the agent was not running.")
        ]
