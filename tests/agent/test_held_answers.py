"""Whose DNS answers wait for the firewall. tests/gateway has the real queue."""

import asyncio
from types import SimpleNamespace

from fogward_agent import held_answers
from fogward_agent.netlink import nfqueue
from fogward_agent.runtime.metrics import AgentMetrics
from tests.waiting import in_event_loop, until


@in_event_loop
async def test_an_answer_waits_only_for_its_own_device_s_changes(monkeypatch):
    rounds = asyncio.Queue()
    packets, affected, accepted, caught_up = [], [], [], asyncio.Event()

    async def readable(_):
        packets[:], affected[:] = await rounds.get()

    monkeypatch.setattr(held_answers, "readable", readable)
    monkeypatch.setattr(held_answers, "MAX_HOLD_SECONDS", 60)
    monkeypatch.setattr(nfqueue, "waiting", lambda *_: packets)
    monkeypatch.setattr(nfqueue, "accept", lambda _, __, packet: accepted.append(packet))
    holder = held_answers.AnswerHolder(
        None, caught_up.wait, SimpleNamespace(), lambda: affected, AgentMetrics("barn", "pooled")
    )
    rounds.put_nowait(([(1, b"camera"), (2, b"laptop")], [b"camera"]))
    rounds.put_nowait(([(3, b"camera"), (4, b"laptop")], []))
    async with asyncio.TaskGroup() as tasks:
        sorting = tasks.create_task(holder._sort(SimpleNamespace(fileno=int), tasks))
        await until(lambda: 4 in accepted)
        assert accepted == [2, 4]
        caught_up.set()
        await until(lambda: 3 in accepted)
        rounds.put_nowait(([(5, b"camera")], []))
        await until(lambda: 5 in accepted)
        assert accepted == [2, 4, 1, 3, 5]
        sorting.cancel()
