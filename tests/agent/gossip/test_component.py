import dataclasses
import signal
import socket

import numpy as np
import pytest

from fogward_core.detectors.registry import make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.sealing import seal
from fogward_proto.rpc.status import RpcError
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire
from tests.agent.harness import Teacher, all_ready, scan
from tests.waiting import free_port, in_event_loop, until

OK, FAILED = "gossip_exchanges_total{outcome=ok}", "gossip_exchanges_total{outcome=failed}"
MERGED = "summaries_total{outcome=merged}"
NODE_1 = KeyHolder("node-1", Role.NODE)


@pytest.fixture
def address():
    return {number: Endpoint("127.0.0.1", free_port()) for number in range(1, 5)}


@pytest.fixture
def start_node(start_agent, keys, address):
    def start(number, calls=(), **settings):
        defaults = {
            "keys": keys / f"node-{number}",
            "gossip_listen": address[number],
            "gossip_interval": 0.1,
            "peers": ",".join(f"node-{peer}@{address[peer]}" for peer in calls),
        }
        return start_agent(f"node-{number}", **defaults | settings)

    return start


async def after_more_exchanges(agent):
    await agent.reaches(OK, agent.metric(OK) + 3)


@in_event_loop
async def test_learning_is_pushed_relayed_and_kept_and_travels_once(start_node):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, middle, last = await all_ready(
            start_node(1, calls=[1, 2], broker=broker.url),
            start_node(2),
            start_node(3, calls=[2], broker=broker.url),
        )
        before = await teacher.judge(first, scan(0, 30))
        await teacher.teach(first, scan(0, 300))
        await last.reaches("job_seconds_count", 1)  # the test that a summary must pass
        after = await teacher.judge(last, scan(0, 30))
        assert after.score != pytest.approx(before.score, abs=0.02)

        await after_more_exchanges(first)
        await after_more_exchanges(last)
        assert first.metrics("summaries") == {"summaries_total{outcome=released}": 1}
        assert middle.metric(MERGED) == last.metric(MERGED) == 1
        sent = sum(agent.metric("gossip_sent_bytes_total") for agent in (first, middle, last))
        await after_more_exchanges(last)
        again = sum(agent.metric("gossip_sent_bytes_total") for agent in (first, middle, last))
        assert again - sent < 66_000 < sent / 2

        assert [await agent.stop() for agent in (first, middle, last)] == [0, 0, 0]
        await last.start().ready()
        restarted = await teacher.judge(last, scan(0, 30))
    assert restarted.score == pytest.approx(after.score, abs=0.01)
    assert last.metric("origins_held") == 1


@in_event_loop
async def test_a_node_that_lost_its_state_is_heard_again(start_node, tmp_path):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        node, peer = await all_ready(start_node(1, calls=[2], broker=broker.url), start_node(2))
        for lesson in range(2):
            await teacher.teach(node, scan(20 * lesson, 20))
            await peer.reaches(MERGED, lesson + 1)
        await node.stop()
        await node.start(state_dir=tmp_path / "new-card").ready()
        await after_more_exchanges(node)
        await teacher.teach(node, scan(40, 20))
        await peer.reaches(MERGED, 3)
    assert peer.metric(MERGED) == 3


@in_event_loop
async def test_frozen_and_dead_peers_hold_up_nothing_and_are_found_again(start_node, address):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {"grpc_proxy": url, "https_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        async with embedded_broker() as broker, Teacher(broker) as teacher:
            frozen = await start_node(2).ready()
            frozen.process.send_signal(signal.SIGSTOP)
            node = start_node(1, calls=[2, 3], broker=broker.url, environment=environment)
            await node.ready()
            await node.reaches(FAILED, 5)
            await teacher.teach(node, scan(0, 20))
            assert node.metric(OK) == 0

            late = await start_node(3).ready()
            await late.reaches(MERGED, 1)
            frozen.process.send_signal(signal.SIGCONT)
            await frozen.reaches(MERGED, 1)
            late.process.send_signal(signal.SIGSTOP)
            assert await node.stop() == 0
    assert f"no exchange with node-3 at {address[3]}" in node.log
    assert "Traceback" not in node.log


@in_event_loop
async def test_a_peer_is_known_by_its_name_and_fleet(start_node, address, foreign_keys):
    others = start_node(2), start_node(3, keys=foreign_keys / "node-3")
    await all_ready(*others)
    node = await start_node(1, peers=f"node-4@{address[2]},node-3@{address[3]}").ready()
    await until(lambda: node.log.count("no exchange with") == 2)
    assert node.metrics("gossip").keys() == {FAILED}


@in_event_loop
async def test_only_nodes_of_the_fleet_are_heard_and_only_what_an_origin_signed(
    start_node, address, keys, foreign_keys
):
    node = await start_node(1).ready()
    ours = {name: Identity.load(keys / name) for name in ("node-2", "node-3", "operator")}
    stranger = Identity.load(foreign_keys / "node-3")
    authority = ours["node-2"].authority
    model = Node("node-3", make_detector("pooled", DIMENSION, prior=read_prior("starter")))
    honest = Summary("node-3", Version(0, 1), model.basis, model.detector.export())

    def channel(identity):
        return secure_channel(identity, address[1], NODE_1)

    async def refusal(connection, **request):
        async with connection as opened:
            with pytest.raises(RpcError) as refused:
                await opened.call("Gossip.Swap", wire.SwapRequest(**request), 30)
            return refused.value.status.name

    outsider = channel(dataclasses.replace(stranger, authority=authority))
    assert await refusal(outsider, basis=model.basis) == "UNAVAILABLE"
    assert await refusal(channel(ours["operator"]), basis=model.basis) == "PERMISSION_DENIED"
    assert await refusal(channel(ours["node-2"]), wire_version=2) == "FAILED_PRECONDITION"
    endless = {str(number): wire.Version() for number in range(2000)}
    too_long = await refusal(channel(ours["node-2"]), basis=model.basis, digest=endless)
    too_many = await refusal(channel(ours["node-2"]), members=[wire.Member()] * 513)
    assert too_long == too_many == "RESOURCE_EXHAUSTED"

    good = seal(honest, ours["node-3"]).sealed
    not_finite = {name: np.full_like(each, np.nan) for name, each in honest.tensors.items()}
    bad = [
        seal(honest, ours["node-2"]).sealed,
        seal(honest, stranger).sealed,
        good[:1000] + bytes([good[1000] ^ 1]) + good[1001:],
        seal(dataclasses.replace(honest, tensors=not_finite), ours["node-3"]).sealed,
        b"",
    ]
    async with channel(ours["operator"]) as connection:
        with pytest.raises(RpcError, match="only nodes gossip"):
            await connection.call("Gossip.Push", wire.PushRequest(sealed=[good]), 30)
    async with channel(ours["node-2"]) as connection:
        await connection.call("Gossip.Push", wire.PushRequest(sealed=[*bad, good, good]), 30)
        reply = await connection.call("Gossip.Swap", wire.SwapRequest(basis=model.basis), 30)
        unlike = await connection.call("Gossip.Swap", wire.SwapRequest(basis="fhats/0"), 30)

    assert (list(reply.sealed), list(unlike.sealed)) == ([good], [])
    assert node.metrics("summaries") == {
        "summaries_total{outcome=refused}": 5,
        "summaries_total{outcome=stale}": 1,
        MERGED: 1,
    }
    assert node.metrics("gossip") == {
        "gossip_callers_refused_total{reason=role}": 2,
        "gossip_callers_refused_total{reason=basis}": 2,
        "gossip_callers_refused_total{reason=size}": 2,
        "gossip_sent_bytes_total": reply.ByteSize() + unlike.ByteSize(),
    }
