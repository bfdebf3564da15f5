"""Orders in the history, and their undoing, against one real agent that observes."""

import signal
from contextlib import closing
from functools import partial

import pytest

from fogward_agent.control import client
from fogward_agent.history.database import FILE, HistoryDatabase
from fogward_agent.history.entries import Entry, Rank
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, ask, prose, run, scan
from tests.waiting import in_event_loop

STRANGER = "203.0.113.66"
HOST = wire.HostRequest(host=SCANNER)


async def state(call):
    """All that an order can change, but for the seconds left."""
    lists = [
        (await call(method))[key]
        for method, key in [
            ("Sanctions", "sanctions"),
            ("Expectations", "exceptions"),
            ("Allowlist", "allowed"),
            ("Status", "alerts"),
        ]
    ]
    status = await call("Status")
    rows = [[e | {"seconds_left": bool(e.get("seconds_left"))} for e in rows] for rows in lists]
    return rows, status["mode"], bool(status["quiet_seconds_left"])


async def entries(call, **wanted):
    return (await call("History", wire.HistoryRequest(**wanted)))["entries"]


def undo(call, order=0):
    return call("Undo", wire.UndoRequest(order=order))


@in_event_loop
async def test_each_order_is_recorded_and_can_be_undone_until_a_restart(start_agent, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann\x1b")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await teacher.judge(agent, scan(0, 600))
        call = partial(client.ask, client.LocalAgent(agent.state_dir), via="the console at ::1")
        excused = wire.ExpectRequest(device=STRANGER, kind="flood", seconds=900)
        await call("Expect", excused)
        await call("Allow", wire.AllowRequest(network="10.9.0.0/16", note="lab"))
        before = await state(call)
        benign = wire.LabelRequest(host=SCANNER, since=wire.Moment(date=0))

        for method, request, summary in [
            ("Block", wire.BlockRequest(host=SCANNER, seconds=7200), f"Blocked {SCANNER} for 2 h."),
            ("Block", wire.BlockRequest(host=STRANGER, seconds=9, reason="x"), 'for 9 s: "x".'),
            ("Release", HOST, f"Released {SCANNER} from its sanction."),
            ("ReleaseFalsePositive", wire.FalsePositiveRequest(host=SCANNER), "false alarm"),
            ("Expect", wire.ExpectRequest(device=SCANNER, kind="scan"), "for scanning other hosts"),
            ("Expect", wire.ExpectRequest(device=STRANGER, kind="flood"), "for good."),
            ("RemoveExpectation", excused, f"Stopped excusing {STRANGER} for flooding"),
            ("Allow", wire.AllowRequest(network="192.168.1.0/24"), "from sanctions for good."),
            ("Disallow", wire.DisallowRequest(network="10.9.0.0/16"), "off the allowlist."),
            ("Quiet", wire.QuietRequest(seconds=600), "Vouched for all local devices for 10 min."),
            ("Label", benign, f"300 flows of {SCANNER} were benign."),
        ]:
            reply = await call(method, request)
            assert summary in reply["summary"]
            assert await state(call) != before, method
            (entry,) = await entries(call, events=["order"], limit=1)
            assert (entry["reason"], entry["order"]) == (reply["summary"], reply["order"])
            assert entry["by"] == "the console at ::1 (ann\\x1b)"
            assert (await undo(call, reply["order"]))["summary"] == f"Undid this: {entry['reason']}"
            assert await state(call) == before, method
            with pytest.raises(InputError, match="undone already"):
                await undo(call, reply["order"])
        assert agent.saved("SELECT count(*), min(withdrawn) FROM examples") == [(300, 1)]

        first = await call("Block", wire.BlockRequest(host=STRANGER, seconds=600))
        await call("Release", wire.HostRequest(host=STRANGER))
        with pytest.raises(InputError, match=r"later order .* same thing: Released"):
            await undo(call, first["order"])
        with pytest.raises(InputError, match="under no sanction"):
            await call("Release", wire.HostRequest(host=STRANGER))
        latest = await entries(call, device=STRANGER, limit=4)
        assert [each["event"] for each in latest] == ["release", "order", "sanction", "order"]
        assert [bool(each["order"]) for each in latest] == [False, True, False, False]
        assert all(each["by"] for each in latest)
        await undo(call)
        await undo(call)
        assert await state(call) == before

        last = await call("SetMode", wire.ModeRequest(mode="observe"))
        kept = await entries(call)
        await agent.stop(signal.SIGKILL)
        await agent.start().ready()
        assert (await entries(call))[-len(kept) :] == [each | {"order": None} for each in kept]
        with pytest.raises(InputError, match="until the agent restarts"):
            await undo(call, last["order"])


@in_event_loop
async def test_the_commands_show_local_times_page_through_and_undo(
    start_agent, tmp_path, monkeypatch
):
    monkeypatch.setenv("TZ", "XXX-5")
    (tmp_path / "node-1").mkdir()
    with closing(HistoryDatabase.open(tmp_path / "node-1" / FILE)) as store:
        notes = [Entry(1.7e9 + n, "note", Rank.NOTE, "odd", "observe") for n in range(1500)]
        store.append([Entry(1.6e9, "alert", Rank.DEVICE, "bad", "observe", SCANNER), *notes])
    agent = await start_agent().ready()
    call = partial(client.ask, client.LocalAgent(agent.state_dir))

    assert [e["id"] for e in await ask(agent, "history", "--limit", "1200")] == [*range(302, 1502)]
    said = prose(await run(agent, "history", "--level", "alert", "--since", "2020-09-13T17:26"))
    assert said == f"When Event Host What 2020-09-13 17:26:40 alert {SCANNER} bad"

    await call("Block", wire.BlockRequest(host=STRANGER, seconds=600))
    said = prose(await run(agent, "undo"))
    assert said == f"Undid this: Blocked {STRANGER} for 10 min. {STRANGER} is released."
    with pytest.raises(InputError, match="no order since the agent started"):
        await undo(call)
