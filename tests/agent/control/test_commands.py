"""The operator's commands against one real agent, which observes."""

import asyncio
import json
import os
import signal
import subprocess
import time
from contextlib import closing

import pytest

from fogward_agent.config.lookup import find_state_dir
from fogward_agent.config.settings import Settings
from fogward_agent.store.database.state_db import Orders, StateDatabase
from fogward_core.base.verdicts import Action
from fogward_core.response.sanctions import Sanction, SavedOffender
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.runtime.topics import Topics
from tests.agent.harness import SCANNER, Teacher, ask, fogward_with, prose, run, scan
from tests.command import FOGWARD, fogward
from tests.waiting import in_event_loop

STRANGER = "203.0.113.66"


async def sanctioned(agent):
    return [each["host"] for each in (await ask(agent, "sanctions"))["sanctions"]]


@in_event_loop
async def test_a_scan_is_shown_and_explained_and_its_release_outlasts_a_crash(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await teacher.wait_connected()
        teacher.publish(Topics(agent.name).flows_json, b"no flow")
        await teacher.judge(agent, scan(0, 600))

        status = await ask(agent, "status")
        (source,) = status.pop("sources")
        del status["time"]
        assert (status.pop("devices"), status.pop("replay")) == (1, None)
        (alert,) = status.pop("alerts")
        assert (alert["level"], alert["host"], alert["kind"]) == ("alert", SCANNER, "scan")
        assert status == {
            "node": "node-1",
            "mode": "observe",
            "firewall_problem": None,
            "detector": "pooled",
            "learner": "pooled",
            "model": None,
            "model_problem": None,
            "blocked": 1,
            "rate_limited": 0,
            "quiet_seconds_left": None,
            "corrections": None,
            "key_revoked": False,
            "privacy_rounds_left": None,
            "problems": [],
            "not_sharing": [],
            "locked": 0,
            "locks_suggested": 0,
            "blocklists": [],
            "notices": [],
            "open_alerts": 1,
            "open_notes": 0,
            "noted_hosts": [],
            "noted_names": [],
            "error": None,
        }
        assert [source[key] for key in ("name", "read", "skipped", "lost")] == ["mqtt", 600, 1, 0]
        assert 0 < source["last_record_age"] < 60
        assert "mqtt 600 1 0" in prose(await run(agent, "status"))
        assert f"{SCANNER} block 15 min 0 scan blocked: TCP port 23; tried" in prose(
            await run(agent, "sanctions")
        )
        story = prose(await run(agent, "explain", f"::ffff:{SCANNER}"))
        assert f"{SCANNER} is a local device. For another 15 min it is blocked: TCP" in story
        assert "attacks The starter prior" in story
        assert "TCP port 23" in story and "Got no answer" in story

        (event,) = (await ask(agent, "release", SCANNER))["events"]
        assert (event["event"], event["host"]) == ("release", SCANNER)
        await teacher.judge(agent, scan(600, 5))
        assert await sanctioned(agent) == []
        assert [each["event"] for each in teacher.events(agent)].count("release") == 1
        assert "under no sanction" in await run(agent, "release", SCANNER, code=2)

        await run(agent, "block", STRANGER)
        await run(agent, "release", STRANGER)
        await agent.stop(signal.SIGKILL)
        assert "no agent is running" in await run(agent, "status", code=1)
        await agent.start().ready()
        await teacher.judge(agent, scan(605, 5))
        assert await sanctioned(agent) == []


@in_event_loop
async def test_allowing_lifts_a_sanction_and_protected_hosts_are_never_blocked(start_agent):
    agent = await start_agent(protected="192.168.1.2").ready()
    assert "loopback" in await run(agent, "block", "127.0.0.1", code=2)
    assert "in the setting protected" in await run(agent, "block", "192.168.1.2", code=2)
    assert "nothing is dropped" in prose(await run(agent, "block", SCANNER))
    await run(agent, "block", STRANGER, "--for", "1h30m", "--reason", "by hand")

    order = await ask(agent, "allow", "192.168.1.64/28", "--for", "2h", "--note", "audit")
    assert [(each["event"], each["host"]) for each in order["events"]] == [("release", SCANNER)]
    assert "orders: allow" in agent.log and "local user" in agent.log
    await agent.stop(signal.SIGKILL)
    await agent.start().ready()
    (left,) = (await ask(agent, "sanctions"))["sanctions"]
    assert (left["host"], left["seconds"], left["reason"]) == (STRANGER, 5400, "by hand")
    (entry,) = (await ask(agent, "allow"))["allowed"]
    assert entry == {
        "network": "192.168.1.64/28",
        "seconds_left": pytest.approx(7200, abs=60),
        "note": "audit",
        **dict.fromkeys(("host", "mac", "name")),
    }
    assert "allowlist as 192.168.1.64/28" in await run(agent, "block", SCANNER, code=2)
    await run(agent, "allow", "--remove", "192.168.1.64/28")
    await run(agent, "block", SCANNER)


@in_event_loop
async def test_bad_orders_change_nothing_and_outside_text_stays_text(start_agent):
    agent = await start_agent().ready()
    for *arguments, cause in (
        ("block", "printer", "not an address"),
        ("block", "10.0.0.0/8", "is never blocked"),
        ("block", STRANGER, "--for", "10", "such as 90s"),
        ("block", STRANGER, "--for", "31d", "30 days"),
        ("block", STRANGER, "--reason", "x" * 100_000, "over 200 characters"),
        ("block", STRANGER, "--reason", "\udcff", "UTF-8"),
        ("block", STRANGER, "--keys", "operator", "add --node or --fleet"),
        ("block", STRANGER, "--node", "", "cannot be empty"),
        ("allow", STRANGER, "--for", "0s", "from 1 s"),
        ("allow", "--remove", STRANGER, "not on the allowlist"),
    ):
        assert cause in await run(agent, *arguments, code=2)
    assert await sanctioned(agent) == []

    text = "[red]\x1b[2J\nERROR\u202e%s é"
    await run(agent, "block", STRANGER, "--reason", text)
    assert r"[red]\x1b[2J\nERROR\u202e%s é" in await run(agent, "sanctions")
    assert (await ask(agent, "explain", STRANGER))["sanction"]["reason"] == text
    assert "\x1b" not in agent.log and "\nERROR" not in agent.log


@pytest.mark.parametrize("folder", ["a b%41?#é", "long" * 50], ids=["odd", "long"])
@in_event_loop
async def test_the_socket_is_private_and_found_wherever_it_is(start_agent, tmp_path, folder):
    state_dir = tmp_path / folder
    no_umask = fogward_with("import os; os.umask(0)")
    agent = await start_agent(state_dir=state_dir, command=no_umask).ready()
    assert (state_dir / "control.sock").stat().st_mode & 0o777 == 0o600
    config = tmp_path / "agent.toml"
    config.write_text(f"state_dir = '{state_dir}'\n")
    assert "The mode is observe" in fogward("mode", "--config", config).stdout
    assert await agent.stop() == 0
    assert not (state_dir / "control.sock").exists()
    absent = fogward("mode", "--json", "--state-dir", state_dir)
    assert "no agent is running" in json.loads(absent.stdout)["error"]


def test_commands_find_the_state_folder_as_the_agent_does(tmp_path, monkeypatch):
    assert find_state_dir(None, None) == Settings().state_dir
    config = tmp_path / "agent.toml"
    config.write_text("state_dir = 'file'")
    monkeypatch.setenv("FOGWARD_STATE_DIR", "")
    assert find_state_dir(None, config).name == "file"
    monkeypatch.setenv("FOGWARD_STATE_DIR", "variable")
    assert find_state_dir(None, config).name == "variable"
    assert find_state_dir(tmp_path, config) == tmp_path


@in_event_loop
async def test_another_user_is_told_to_use_sudo(start_agent):
    if os.geteuid():
        pytest.skip("needs root, to give the socket to another user")
    agent = await start_agent().ready()
    os.chown(agent.state_dir / "control.sock", 65534, 65534)
    ordinary = "setpriv", "--bounding-set=-dac_override"
    command = [*ordinary, *FOGWARD, "status", "--state-dir", agent.state_dir]
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "no permission" in result.stderr and "use sudo" in result.stderr


@in_event_loop
async def test_a_full_table_of_sanctions_is_listed(start_agent, tmp_path):
    hosts = [f"{first}.7.{n // 250}.{n % 250 + 1}" for first in (10, 100) for n in range(10_000)]
    saved = [
        SavedOffender(host, 0, 3000, Sanction(host, Action.BLOCK, 1, 1.7e9, 3600, "why " * 50))
        for host in hosts
    ]
    (tmp_path / "node-1").mkdir()
    with closing(StateDatabase(tmp_path / "node-1", time.monotonic(), 0)) as database:
        database.write(time.monotonic(), Orders(saved))
    agent = await start_agent().ready()
    listed = await sanctioned(agent)
    assert set(listed[:10_000]) == set(hosts[:10_000]) and set(listed) == set(hosts)
    piped = fogward("sanctions", "--state-dir", agent.state_dir, env=os.environ | {"COLUMNS": ""})
    assert [line.split()[0] for line in piped.stdout.splitlines()[1:-1]] == listed
