"""What systemd hears from the agent."""

import asyncio
import secrets
import socket
import time
from contextlib import suppress

import pytest

from fogward_agent.runtime.watchdog import report_to_systemd


@pytest.fixture
def heard(monkeypatch):
    name = secrets.token_hex()
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "40000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(f"\0{name}")

        def since_last_time():
            states = []
            with suppress(BlockingIOError):
                while True:
                    states.append(manager.recv(64).decode())
            return states

        yield since_last_time


def test_the_watchdog_is_fed_only_while_the_event_loop_turns(heard):
    async def live():
        async with report_to_systemd():
            assert heard() == ["READY=1"]
            for _ in range(2):
                await asyncio.sleep(0.03)
                assert set(heard()) == {"WATCHDOG=1"}
                time.sleep(0.05)  # noqa: ASYNC251
                assert heard() == []
        assert heard()[-1] == "STOPPING=1"

    asyncio.run(live())


def test_a_manager_that_is_away_does_not_stop_the_agent(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "away"))

    async def live():
        async with report_to_systemd():
            pass

    asyncio.run(live())
    assert "cannot report to systemd" in caplog.text
