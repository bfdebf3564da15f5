"""The steps that the service takes for every handler, over a real socket."""

import asyncio
import logging
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from fogward_agent.control import service
from fogward_agent.control.client import LocalAgent, NoAnswer, ask
from fogward_agent.control.server import admit_local, bind_private, serving_locally
from fogward_agent.control.socket_path import SOCKET_FILE
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_proto.rpc.limits import MAX_RPC_BYTES
from fogward_proto.rpc.status import RpcError
from fogward_proto.v1 import control_pb2 as wire
from tests.flows import Opinionated
from tests.waiting import in_event_loop, until


@pytest.fixture(autouse=True)
def routes(monkeypatch, caplog):
    """A copy of the real routes, in which a test may replace a handler."""
    caplog.set_level(logging.INFO, service.__name__)
    service.ControlService(None, admit_local)
    monkeypatch.setattr(service, "_ROUTES", dict(service._ROUTES))
    return service._ROUTES


@asynccontextmanager
async def served(folder, admit=admit_local):
    parts = SimpleNamespace(node=Node("n", Opinionated()))
    control = {"Control": service.ControlService(parts, admit)}
    async with serving_locally(bind_private(folder / SOCKET_FILE), control):
        yield LocalAgent(folder)


def test_the_handlers_are_those_of_the_rpcs(routes):
    assert set(routes) == set(wire.DESCRIPTOR.services_by_name["Control"].methods_by_name)
    del routes["Block"]
    with pytest.raises(NotImplementedError, match="Block has no handler"):
        service.ControlService(None, admit_local)


@in_event_loop
async def test_an_order_is_finished_after_its_caller_hangs_up(tmp_path):
    calls, steps, go_on = [], [], asyncio.Event()

    def admit(call):
        calls.append(asyncio.current_task())
        return service.Caller("somebody")

    @service.order("Release", logged_as="release")
    async def release(agent, request):
        steps.append("begun")
        await go_on.wait()
        steps.append("finished")
        return wire.OrderReply()

    async with served(tmp_path, admit) as agent:
        caller = asyncio.create_task(ask(agent, "Release", wire.HostRequest()))
        await until(lambda: steps)
        caller.cancel()
        await until(calls[0].done)
        go_on.set()
        await until(lambda: steps == ["begun", "finished"])


@in_event_loop
async def test_orders_and_their_refusals_are_logged_without_bytes_and_queries_not_at_all(
    tmp_path, caplog
):
    def admit(call):
        return service.Caller("ann")

    async def refuse(agent, request):
        raise InputError("no")

    service.query("Explain")(refuse)
    service.order("Release", logged_as="release")(refuse)
    service.order("Share", logged_as="share")(refuse)
    async with served(tmp_path, admit) as agent:
        for method, request in {
            "Explain": wire.HostRequest(host="::a"),
            "Release": wire.HostRequest(host="::b"),
            "Share": wire.ShareRequest(sealed=b"bulk"),
        }.items():
            with pytest.raises(InputError, match=r"^no$"):
                await ask(agent, method, request)
    assert caplog.messages == [
        "local user 'ann' orders: release host: \"::b\"",
        "told local user 'ann': 'no'",
        "local user 'ann' orders: share ",
        "told local user 'ann': 'no'",
    ]


@in_event_loop
async def test_a_request_over_the_limit_is_refused_and_the_next_is_served(tmp_path):
    async with served(tmp_path) as agent:
        with pytest.raises(NoAnswer, match="RESOURCE_EXHAUSTED"):
            await ask(agent, "Share", wire.ShareRequest(sealed=bytes(MAX_RPC_BYTES)))
        with pytest.raises(InputError, match="over 200 characters"):
            await ask(agent, "Explain", wire.HostRequest(host="x" * 201))


@pytest.mark.parametrize(
    ("prefix", "complaint"),
    [(b"\0\xff\xff\xff\xff", "over 4,194,304 bytes"), (b"\1\0\0\0\1", "compressed")],
)
@pytest.mark.parametrize("method", ["Share", "DeployModel"])
@in_event_loop
async def test_a_huge_or_compressed_request_is_refused_unread(
    tmp_path, caplog, method, prefix, complaint
):
    async with (
        served(tmp_path) as agent,
        agent.channel() as channel,
        channel.stream(f"Control.{method}") as call,
    ):
        call._stream._send(call._stream._h2.send_data, prefix)
        with pytest.raises(RpcError, match=complaint):
            await call.read()
    assert "Traceback" not in caplog.text
