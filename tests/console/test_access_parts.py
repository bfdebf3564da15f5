"""The rules that need a clock or an address which a server on loopback cannot be given."""

import asyncio
from ipaddress import ip_network

import pytest

from fogward_agent.control.client import NoAnswer
from fogward_console.access import guessing
from fogward_console.access.guessing import GuessLimit, TooManyAttempts
from fogward_console.access.options import ConsoleOptions, Origin
from fogward_console.access.origins import OriginCheck
from fogward_console.access.sessions import MAX_SESSIONS, SESSION_SECONDS, Sessions
from fogward_console.server import agent_cache
from tests.waiting import in_event_loop


def test_sessions_end_with_time_and_are_bounded():
    now = [0.0]
    sessions = Sessions(None, None, lambda: now[0])
    first, second, *_ = [sessions.open("") for _ in range(MAX_SESSIONS + 1)]
    assert (sessions.is_open(first, ""), sessions.is_open(second, "")) == (False, True)
    now[0] = SESSION_SECONDS
    assert not sessions.is_open(second, "")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff{", b'{"version": 1, "salt": 3}'])
def test_a_damaged_file_of_sessions_costs_only_a_sign_in(tmp_path, content, caplog):
    (file := tmp_path / "sessions.json").write_bytes(content)
    token = Sessions(file, None).open("")
    assert "signs in again" in caplog.text and Sessions(file, None).is_open(token, "")


def test_sessions_work_without_a_folder_that_takes_them(tmp_path):
    (tmp_path / "file").touch()
    sessions = Sessions(tmp_path / "file/sessions.json", None)
    assert sessions.is_open(sessions.open(""), "")


@in_event_loop
async def test_one_client_gets_about_300_guesses_a_day_and_then_its_turn(monkeypatch):
    monkeypatch.setattr(guessing, "SECONDS_PER_FAILURE", 0)
    now, guesses = [0.0], 0
    limit = GuessLimit(lambda: now[0])
    while now[0] < 86_400:
        try:
            await limit.attempt("camera", is_right=False)
            guesses += 1
        except TooManyAttempts as refusal:
            now[0] += refusal.seconds
    assert 280 < guesses < 310
    await limit.attempt("camera", is_right=True)


@in_event_loop
async def test_many_addresses_share_one_queue_in_which_the_operator_gets_a_turn(monkeypatch):
    monkeypatch.setattr(guessing, "SECONDS_PER_FAILURE", 0.001)
    limit = GuessLimit()
    guesses = [asyncio.create_task(limit.attempt(f"10.0.0.{n}", False)) for n in range(50)]
    await asyncio.sleep(0)
    with pytest.raises(TooManyAttempts):
        await limit.attempt("10.0.0.49", False)
    await limit.attempt("phone", True)
    assert all(each.done() for each in guesses)


BEHIND_PROXY = ConsoleOptions(
    password="x" * 12, url=Origin.parse("https://a.lan"), proxies=(ip_network("10.0.0.0/30"),)
)


@pytest.mark.parametrize(
    ("options", "client", "status"),
    [
        (ConsoleOptions(private_clients_only=True), "192.168.1.7", None),
        (ConsoleOptions(private_clients_only=True), "8.8.8.8", 403),
        (BEHIND_PROXY, "10.0.0.2", None),
        (BEHIND_PROXY, "10.0.0.9", 403),
    ],
)
@in_event_loop
async def test_clients_from_the_wrong_side_are_refused(options, client, status):
    sent = []

    async def record(message, *_):
        sent.append(message)

    scope = {"type": "http", "scheme": "http", "client": (client, 1), "server": ("10.0.0.1", 1)}
    scope["headers"] = [(b"host", b"10.0.0.1")]
    await OriginCheck(record, options, ())(scope, None, record)
    assert sent[0].get("status") == status


@in_event_loop
async def test_the_last_known_fleet_is_kept_and_never_waited_for(monkeypatch):
    monkeypatch.setattr(agent_cache, "FRESH_SECONDS", -1)
    outcomes = asyncio.Queue()

    async def find():
        if isinstance(outcome := await outcomes.get(), Exception):
            raise outcome
        return outcome

    cache = agent_cache.AgentCache(find)
    outcomes.put_nowait(NoAnswer("it is down"))
    with pytest.raises(NoAnswer, match="it is down"):
        await cache()
    outcomes.put_nowait(["barn"])
    assert await cache() == ["barn"]
    for outcome, expected in [(NoAnswer(), ["barn"]), (["barn", "shed"], ["barn", "shed"])]:
        assert await cache() == ["barn"]  # while `find` is stuck
        outcomes.put_nowait(outcome)
        await asyncio.sleep(0)
        assert await cache() == expected
