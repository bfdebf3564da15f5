import socket
import time
from contextlib import asynccontextmanager

import pytest

from fogward_agent.sources.netflow import NetflowSource
from fogward_core.base.flows import RST, SYN, FlowBatch
from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint
from tests.agent.sources.context import context
from tests.exports import DEVICE, data, export, message, picked, record, reply, rows, template
from tests.waiting import free_port, in_event_loop, until

PROBE = record(flags=SYN)
REFUSED = PROBE, reply(PROBE, flags=RST)


@asynccontextmanager
async def collector():
    listen = Endpoint("127.0.0.1", free_port())
    netflow = NetflowSource(context(netflow_listen=str(listen), netflow_exporters="127.0.0.2/31"))

    def send(*datagrams, source="127.0.0.2"):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.bind((source, listen.port))
            for datagram in datagrams:
                sender.sendto(datagram, listen)

    async with netflow.opened():
        yield send, netflow, netflow.context.queue


@in_event_loop
async def test_flows_are_stamped_with_their_arrival_whatever_the_exporters_clock():
    async with collector() as (send, netflow, queue):
        before = time.time()
        send(export(*REFUSED, record(flags=SYN, dst_port=23)))
        await until(lambda: netflow.read == 2)
    flows = rows(FlowBatch.concat([arrival.flows for arrival in queue.take(1 << 24)]))
    assert {picked(flow, "src dst_port refused") for flow in flows} == {
        (DEVICE, 443, 1),
        (DEVICE, 23, 0),
    }
    assert all(before <= flow["observed"] <= time.time() for flow in flows)


@in_event_loop
async def test_strangers_junk_and_oversized_datagrams_are_skipped(caplog):
    async with collector() as (send, netflow, _):
        send(export(*REFUSED), source="127.0.0.9")
        send(b"", b"junk", export(*REFUSED).ljust(20_000), export(*REFUSED))
        await until(lambda: netflow.read)
    assert (netflow.read, netflow.skipped, netflow.lost) == (1, 4, 0)
    assert "127.0.0.9 is not in netflow_exporters" in caplog.text


@in_event_loop
async def test_waiting_for_a_template_differs_from_no_traffic():
    async with collector() as (send, netflow, _):
        assert netflow.note == ""
        send(message(template(PROBE)), source="127.0.0.3")
        assert await until(lambda: netflow.note) == "exports arrive, but none has held a flow yet"
        send(message(data(REFUSED)))
        await until(lambda: netflow.note == "waiting for a template from 127.0.0.2")
        send(message(template(PROBE)), message(data(REFUSED)))
        await until(lambda: netflow.read)
        assert (netflow.note, netflow.skipped) == ("", 1)


@in_event_loop
async def test_records_that_never_came_are_lost():
    async with collector() as (send, netflow, _):
        send(*(export(*REFUSED, sequence=number) for number in (0, 2, 4, 12)))
        assert await until(lambda: netflow.lost) == 6


@in_event_loop
async def test_a_port_in_use_names_the_setting():
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        listen = str(Endpoint(*taken.getsockname()))
        netflow = NetflowSource(context(netflow_listen=listen, netflow_exporters="127.0.0.1"))
        with pytest.raises(InputError, match=r"netflow_listen.*in use"):
            async with netflow.opened():
                pass
