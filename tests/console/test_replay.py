"""`fogward replay --console`: the control service about a finished replay, and its pages."""

import json
import signal
from contextlib import asynccontextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from fogward_agent.control.client import ask
from fogward_agent.replay.decisions import open_decision_log
from fogward_agent.replay.inputs import ReplayInputs
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_agent.replay.review import ReviewNode
from fogward_agent.replay.service import serve_replay
from fogward_agent.replay.traffic import MAX_STEPS, CaptureTraffic
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_lab.experiments.captures.baselines import FailedConnections
from fogward_proto.v1 import control_pb2 as wire
from tests.console.browsing import PHONE, chromium, tab
from tests.console.test_console_command import started
from tests.lab.report.logs import NOW, calls, lookups, probes, write_log
from tests.waiting import in_event_loop

DAY = 86_400
SCANNER, OUTSIDER = "192.168.1.9", "203.0.113.5"
# All is found on the first day of nine.
ROWS = probes(400) + probes(40, OUTSIDER, NOW + 60) + calls(30, "192.168.1.21", NOW + 100)
ROWS += lookups(9 * 24, at=NOW + 8000, gap=3600)


@asynccontextmanager
async def served(folder, rows):
    log, node = write_log(folder / "conn.log", rows), ReviewNode(FailedConnections(), Site())
    with open_decision_log(node.inventory.name_of) as decisions:
        for step in node.play(read_files([log], pytest.fail)):
            decisions.add(step.decisions)
        async with serve_replay(node, decisions, ReplayInputs([log], [], "starter"), 0) as agent:
            assert agent.state_dir.stat().st_mode & 0o077 == 0
            yield agent
    assert not agent.state_dir.exists()


@in_event_loop
async def test_what_was_found_on_the_first_day_is_still_there_at_the_end(tmp_path):
    async with served(tmp_path, ROWS) as agent:
        status = await ask(agent, "Status")
        assert (status["replay"], status["time"]) == ("conn.log", NOW + 8000 + 215 * 3600)
        assert (SCANNER, "scan") in [(e["host"], e["kind"]) for e in status["alerts"]]
        assert "192.168.1.21" in status["noted_hosts"]
        sanctions = (await ask(agent, "Sanctions"))["sanctions"]
        assert [(e["host"], e["seconds_left"]) for e in sanctions] == [(SCANNER, 0), (OUTSIDER, 0)]
        for host, kind in {SCANNER: "scan", OUTSIDER: "scan", "192.168.1.21": "beacon"}.items():
            about = wire.HostRequest(host=host)
            assert kind in [e["kind"] for e in (await ask(agent, "Explain", about))["findings"]]
            samples = (await ask(agent, "Evidence", about))["evidence"]
            assert len(next(e for e in samples if e["kind"] == kind)["calls"]) >= 15
            entries = (await ask(agent, "History", wire.HistoryRequest(device=host)))["entries"]
            assert entries and all(NOW <= each["time"] < NOW + DAY for each in entries)
        whole = (await ask(agent, "Device", wire.HostRequest(host=SCANNER)))["traffic"][-1]
        end = whole["start"] + whole["step_seconds"] * len(whole["sent"])
        assert (
            whole["start"] <= NOW < status["time"] - 3600 < end and whole["connections"][0] == 400
        )
        lately = wire.HistoryRequest(since=wire.Moment(seconds_ago=DAY), level="alert")
        assert (await ask(agent, "History", lately))["entries"] == []
        assert (await ask(agent, "Peers"))["peers"] == []
        assert (await ask(agent, "Expectations"))["exceptions"] == []
        orders = {"Block": wire.BlockRequest(host=SCANNER), "DeployModel": [wire.ModelPiece()]}
        for method, request in orders.items():
            with pytest.raises(InputError, match="takes no orders"):
                await ask(agent, method, request)


@in_event_loop
async def test_a_note_a_week_later_does_not_replace_an_alert(tmp_path):
    rows = probes(400) + lookups(9 * 24, SCANNER, NOW + 60, gap=3600)
    async with served(tmp_path, rows + probes(22, at=NOW + 9 * DAY)) as agent:
        found = (await ask(agent, "Explain", wire.HostRequest(host=SCANNER)))["findings"]
        assert ("scan", "alert", True) in [
            (e["kind"], e["level"], e["at"] < NOW + 60) for e in found
        ]


def test_keeping_everything_changes_no_decision(tmp_path):
    log = write_log(tmp_path / "conn.log", ROWS + probes(400, at=NOW + 10 * DAY))

    def decisions(node):
        steps = node(FailedConnections(), Site()).play(read_files([log], pytest.fail))
        return [each.json for step in steps for each in step.decisions]

    assert decisions(ReviewNode) == decisions(ReplayNode) != []


@pytest.mark.parametrize("dates", [[0, 30], [NOW, NOW + 40 * DAY], [NOW, 5, NOW + 9], [NOW]])
def test_the_whole_series_holds_every_date_wherever_the_clock_goes(dates):
    traffic = CaptureTraffic(4)
    row = traffic.new_row()
    for date in dates:
        traffic.add(np.array([row]), np.ones((3, 1)), np.array([date], float))
    start, step, amounts = traffic.series(row, dates[0], dates[-1])[-1]
    expected = np.bincount([int((each - start) // step) for each in dates])
    assert amounts[0].tolist() == expected.tolist() and len(expected) <= MAX_STEPS


def test_the_command_shows_the_capture_until_ctrl_c_and_leaves_nothing(tmp_path):
    log, temporary = write_log(tmp_path / "<b>.log", ROWS), tmp_path / "tmp"
    temporary.mkdir()
    command = started("replay", log, "--console", "--json", TMPDIR=str(temporary))
    with chromium() as browser, command as replay:
        assert json.loads(replay.stdout.readline())["flows"] == len(ROWS)
        link = replay.stderr.readline().split()[-1]
        with tab(browser, link, viewport=PHONE, timezone_id="UTC") as page:
            expect(page.locator("#headline")).to_contain_text("1 device would need a decision")
            expect(page.locator("#sources")).to_contain_text("<b>.log")
            for host in (SCANNER, OUTSIDER):
                page.goto("/")
                page.locator("#sanctions").get_by_role("link", name=host).click()
                expect(page.locator("#sanction")).to_contain_text("from 14 Nov, 22:1")
                expect(page.locator(".evidence circle").first).to_be_attached()
                expect(page.locator("[data-asks]")).to_have_count(0)
                assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        replay.send_signal(signal.SIGINT)
        assert (replay.stdout.read(), replay.wait(60)) == ("", 0)
    assert not list(temporary.iterdir())
