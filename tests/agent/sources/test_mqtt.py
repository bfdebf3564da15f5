import asyncio
import json
import signal
import time
from dataclasses import replace

import aiomqtt

from fogward_agent.sources.mqtt import MqttSource
from fogward_agent.sources.queue import PIECE_FLOWS
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameKind, NameRecord
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.codec import BatchNumber
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.runtime.topics import Topics
from fogward_proto.v1 import batches_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, fogward_with, scan
from tests.agent.sources.context import context
from tests.waiting import free_port, in_event_loop, until

TOPICS = Topics("node-1")


@in_event_loop
async def test_flows_resume_with_a_broker_that_starts_late_and_restarts(start_agent):
    port = free_port()
    agent = start_agent(broker=f"mqtt://127.0.0.1:{port}")
    for life in range(2):
        await until(lambda: agent.get("/readyz") == (503, "no link to the broker\n"))
        assert agent.get("/healthz")[0] == 200
        assert agent.metric("broker_connected") == 0
        async with embedded_broker(port) as broker, Teacher(broker) as teacher:
            await agent.ready()
            assert len(await teacher.judge(agent, scan(10 * life, 3))) == 3
            assert agent.metric("broker_connected") == 1
            assert agent.metric("broker_reconnects_total") == life
    assert agent.metric("flows_judged_total") == 6
    assert "Traceback" not in agent.log


@in_event_loop
async def test_every_message_is_answered_or_counted_exactly_once(start_agent):
    def flows(stream, sequence, batch):
        return TOPICS.flows, codec.encode_flows(batch, BatchNumber(stream, sequence))

    messages = [
        flows(7, 0, scan(0, 5)),
        flows(7, 0, scan(0, 5)),  # a duplicate
        flows(7, 3, scan(5, 5)),  # after a gap of two
        (TOPICS.flows, wire.FlowBatch(stream=7, sequence=4, count=1).SerializeToString()),
        flows(7, 5, scan(100, 101)),  # more than queue_flows
        flows(7, 6, scan(0, 0)),
        (TOPICS.flows, b"\xff\xff"),
        (TOPICS.flows, b""),
        (TOPICS.feedback, b"\xff\xff"),
        (TOPICS.flows_json, b'{"src": "\xc2\x9b\\nFORGED LINE"}'),
        (TOPICS.feedback_json, b"[1"),
        flows(8, 4, FlowBatch.concat([scan(9, 2), scan(10, 1)])),  # one new flow in three reports
    ]
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, queue_flows=100).ready()
        for message in messages:
            teacher.publish(*message)
        answers = teacher.heard["node-1", "verdicts"]
        await until(lambda: len(answers) == 5)

    assert [(n, ids.tolist()) for n, ids, _ in map(codec.decode_verdicts, answers)] == [
        ((7, 0), [0, 1, 2, 3, 4]),
        ((7, 3), [5, 6, 7, 8, 9]),
        ((7, 5), list(range(100, 201))),
        ((7, 6), []),
        ((8, 4), [9, 10, 10]),
    ]
    assert agent.metrics("messages") == {
        "messages_received_total{kind=flows}": 9,
        "messages_received_total{kind=feedback}": 1,
        "messages_received_total{kind=flows_json}": 1,
        "messages_received_total{kind=feedback_json}": 1,
        "messages_refused_total{kind=flows,reason=duplicate}": 1,
        "messages_refused_total{kind=flows,reason=invalid}": 3,
        "messages_refused_total{kind=feedback,reason=invalid}": 1,
        "messages_refused_total{kind=flows_json,reason=invalid}": 1,
        "messages_refused_total{kind=feedback_json,reason=invalid}": 1,
        "messages_lost_total{kind=flows,reason=gap}": 2,
        "messages_lost_total{kind=flows,reason=joined_late}": 4,
    }
    assert agent.metrics("reports") == {"reports_judged_total": 114}
    assert agent.metric("flows_judged_total") == 112
    assert sum(agent.metrics("verdicts_total").values()) == 114
    assert agent.metric("verdict_latency_seconds_count") == 5
    assert agent.metrics("queue") == {}
    assert "skipped a flows message (invalid): batch 4: id has 0 bytes" in agent.log
    assert agent.log.isascii()
    assert "\nFORGED" not in agent.log


def new_source(**limits):
    return MqttSource(context(broker="mqtt://127.0.0.1:1", **limits), Broker("127.0.0.1", 1))


@in_event_loop
async def test_messages_that_the_queue_sheds_are_counted_with_their_flows():
    source, numbers = new_source(max_flows=100), iter(range(3))
    metrics = source.context.metrics
    for read in ((20, 40), (50,)):
        for count in read:
            numbered = BatchNumber(1, next(numbers))
            source._receive(TOPICS.flows, codec.encode_flows(scan(0, count), numbered))
        await asyncio.sleep(0)
    lost = {"kind": "flows", "reason": "overflow"}
    assert metrics.registry.get_sample_value("fogward_messages_lost_total", lost) == 2
    assert metrics.registry.get_sample_value("fogward_reports_shed_total") == 60
    assert (source.read, source.lost, source.context.queue.flows) == (110, 60, 50)


@in_event_loop
async def test_the_messages_of_one_read_share_a_batch_and_a_bad_one_costs_only_itself():
    source, published = new_source(), []
    source.link.publish = lambda topic, payload: published.append(payload) or True
    flow = '{"id": %d, "src": "10.0.0.1", "dst": "10.0.0.2", "protocol": "%s"}'
    for text in (flow % (1, "tcp"), flow % (2, "xyz"), flow % (3, "udp") + flow % (4, "icmp")):
        source._receive(TOPICS.flows_json, text.encode())
    wild = replace(scan(6, 1), handshake=scan(6, 1).handshake + 9)
    for sequence, flows in enumerate((scan(5, 1), wild, scan(7, 2))):
        source._receive(TOPICS.flows, codec.encode_flows(flows, BatchNumber(1, sequence)))
    source._receive(TOPICS.feedback_json, b'{"id": 8, "attack": true}')

    *batches, labels = source.context.queue.take(2**20)
    assert [each.flows.id.tolist() for each in batches] == [[1, 3, 4], [5], [7, 8]]
    assert (labels.id.tolist(), source.read, source.skipped) == ([8], 6, 2)
    for each in batches:
        each.answer(source.context.node.judge(each.flows).verdicts)
    assert [[row["id"] for row in json.loads(e)] for e in published[:2]] == [["1"], ["3", "4"]]
    assert [codec.decode_verdicts(each)[0] for each in published[2:]] == [(1, 0), (1, 2)]


@in_event_loop
async def test_a_sensor_with_a_wrong_clock_shares_no_batch_with_the_others():
    source = new_source()
    flow = '{"id": %d, "src": "10.0.0.1", "dst": "10.0.0.2", "protocol": "tcp", "start": %f}'
    for number, skew in enumerate((0, 0, 86_400, 0, -86_400)):
        source._receive(TOPICS.flows_json, (flow % (number, time.time() + skew)).encode())
    await asyncio.sleep(0)
    batches = source.context.queue.take(2**20)
    assert [each.flows.id.tolist() for each in batches] == [[0, 1], [2], [3], [4]]


@in_event_loop
async def test_empty_messages_that_share_a_batch_still_fill_the_queue():
    source = new_source()
    for sequence in range(3000):
        message = wire.FlowBatch(stream=1, sequence=sequence)
        source._receive(TOPICS.flows, message.SerializeToString())
    await asyncio.sleep(0)
    assert source.context.queue.bytes > 3000 * 100
    assert max(each.messages for each in source.context.queue.take(2**30)) == PIECE_FLOWS


@in_event_loop
async def test_a_backlog_is_judged_together_answered_apart_and_its_feedback_matches(start_agent):
    tell_sizes = """
import sys
from fogward_core.node import Node
judge = Node.judge
def tell(node, flows, now, **more):
    print("judging", len(flows), file=sys.stderr)
    return judge(node, flows, now, **more)
Node.judge = tell"""
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(command=fogward_with(tell_sizes), broker=broker.url).ready()
        agent.process.send_signal(signal.SIGSTOP)
        for sequence in range(60):
            batch = scan(10 * sequence, 10)
            teacher.publish(TOPICS.flows, codec.encode_flows(batch, BatchNumber(1, sequence)))
            teacher.label(agent, batch.id[:2])
        teacher.label(agent, [0, 5, 5, 999])  # again, late, twice over, and never sent
        await until(lambda: not teacher.pending)
        agent.process.send_signal(signal.SIGCONT)
        await agent.reaches("labels_total{outcome=repeated,teacher=feedback}", 2)
        answers = teacher.heard["node-1", "verdicts"]
        await until(lambda: len(answers) == 60)

    assert [(n.sequence, ids[0], len(v)) for n, ids, v in map(codec.decode_verdicts, answers)] == [
        (sequence, 10 * sequence, 10) for sequence in range(60)
    ]
    assert 0 < agent.log.count("judging") < 60
    assert agent.metrics("labels") == {
        "labels_total{outcome=learned,teacher=feedback}": 121,
        "labels_total{outcome=repeated,teacher=feedback}": 2,
        "labels_total{outcome=unmatched,teacher=feedback}": 1,
    }


@in_event_loop
async def test_json_flows_get_ids_that_json_feedback_can_name(start_agent):
    flow = {"src": "192.168.1.5", "dst": "192.0.2.1", "protocol": "tcp", "dst_port": 443}
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        teacher.publish(TOPICS.flows_json, json.dumps([flow, flow | {"id": 2**64 - 1}]).encode())
        teacher.publish(TOPICS.flows_json, json.dumps(flow).encode())
        answers = teacher.heard["node-1", "verdicts/json"]
        await until(lambda: len(answers) == 2)
        verdicts = [verdict for answer in answers for verdict in json.loads(answer)]
        feedback = [{"id": verdict["id"], "attack": False} for verdict in verdicts]
        teacher.publish(TOPICS.feedback_json, json.dumps(feedback).encode())
        await until(lambda: agent.metrics("labels"))

    assert verdicts[1]["id"] == str(2**64 - 1)
    assert {tuple(verdict) for verdict in verdicts} == {("id", "action", "strength", "score")}
    assert agent.metrics("labels") == {"labels_total{outcome=learned,teacher=feedback}": 3}


@in_event_loop
async def test_retained_flows_and_feedback_are_not_taken_as_new(start_agent):
    async with embedded_broker() as broker:
        async with aiomqtt.Client(broker.host, broker.port) as client:
            flow = b'{"id": 1, "src": "10.0.0.1", "dst": "10.0.0.2", "protocol": 6}'
            await client.publish(TOPICS.flows_json, flow, qos=1, retain=True)
            await client.publish(TOPICS.feedback_json, b'{"id":1,"attack":true}', 1, retain=True)
        agent = await start_agent(broker=broker.url).ready()
        await agent.reaches("messages_received_total{kind=feedback_json}", 1)
    assert agent.metrics("messages_refused") == {
        "messages_refused_total{kind=flows_json,reason=retained}": 1,
        "messages_refused_total{kind=feedback_json,reason=retained}": 1,
    }
    assert agent.metrics("flows") == agent.metrics("labels") == {}


@in_event_loop
async def test_a_sanction_and_its_release_are_one_event_each(start_agent):
    protected = "192.168.1.1"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, protected=protected, block_seconds=0.5).ready()
        await teacher.teach(agent, scan(0, 300, protected))
        await teacher.judge(agent, scan(300, 300))
        await until(lambda: len(teacher.events(agent)) == 3)

    events = teacher.events(agent)
    assert [(e["event"], e["host"], e.get("action"), e["node"]) for e in events] == [
        ("alert", SCANNER, None, "node-1"),
        ("sanction", SCANNER, "block", "node-1"),
        ("release", SCANNER, "block", "node-1"),
    ]
    logged = [line.partition(" INFO ")[2] for line in agent.log.splitlines() if SCANNER in line]
    assert list(map(json.loads, logged)) == events
    assert agent.metrics("sanctions") == {"sanctions_total{action=block}": 1}
    assert SCANNER not in agent.get("/metrics")[1]


@in_event_loop
async def test_names_reach_the_node_before_later_flows_and_their_notices_go_out(start_agent):
    alert_on_each_name = """
from fogward_core.base.notices import Notice
from fogward_core.node import Node
def alert(node, names, now):
    return [Notice("alert", "192.0.2.9", each.at, each.name) for each in names]
Node.observe_names = alert"""
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = start_agent(command=fogward_with(alert_on_each_name), broker=broker.url)
        await agent.ready()
        teacher.name(agent, [NameRecord(1.7e9, NameKind.LOOKUP, bytes(16), "one.example")])
        teacher.publish(TOPICS.names_json, b'{"device": "192.0.2.9", "name": "two.example"}')
        teacher.publish(TOPICS.names, codec.encode_flows(scan(0, 1), BatchNumber(1, 0)))
        await teacher.judge(agent, scan(0, 1))
        assert [each["reason"] for each in teacher.events(agent)] == ["one.example", "two.example"]
    assert agent.metrics("messages") == {
        "messages_received_total{kind=flows}": 1,
        "messages_received_total{kind=names}": 2,
        "messages_received_total{kind=names_json}": 1,
        "messages_refused_total{kind=names,reason=invalid}": 1,
    }
