"""An operator teaches real agents, which observe."""

import asyncio
import json
import signal
import time
from dataclasses import replace

import pytest

from fogward_agent.control import client
from fogward_cli.control.options import parse_moment
from fogward_core.errors import InputError
from fogward_core.federation.gossip.summary import Version
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.sealing import decode_summary, seal
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import control_pb2 as wire
from fogward_proto.v1 import gossip_pb2
from tests.agent.harness import (
    SCAN_IS_BENIGN,
    SCANNER,
    Teacher,
    all_ready,
    ask,
    fogward_with,
    prose,
    run,
    scan,
)
from tests.flows import T0, UNANSWERED, flows, outside_addresses
from tests.waiting import free_port, in_event_loop, until

MERGED = "summaries_total{outcome=merged}"


def call(agent, method, request=None):
    """Quicker than the command."""
    return client.ask(client.LocalAgent(agent.state_dir), method, request)


async def hostile_share(teacher, agent, first_id, source):
    verdicts = await teacher.judge(agent, scan(first_id, 180, source))  # short of the stated rate
    return (verdicts.action[100:] > 0).mean()


@pytest.fixture
def start_pair(start_agent, keys):
    """The second calls nobody."""

    async def start(broker):
        listen = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        both = {"broker": broker.url, "gossip_interval": 0.1}
        peers = f"node-2@{listen[1]}"
        return await all_ready(
            start_agent(
                "node-1", keys=keys / "node-1", gossip_listen=listen[0], peers=peers, **both
            ),
            start_agent("node-2", keys=keys / "node-2", gossip_listen=listen[1], **both),
        )

    return start


@in_event_loop
async def test_a_benign_label_signed_at_one_node_spares_its_like_at_another(
    start_pair, keys, tmp_path
):
    operator = "--keys", keys / "operator"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, second = await start_pair(broker)
        assert await hostile_share(teacher, first, 0, SCANNER) > 0.9
        assert await hostile_share(teacher, second, 0, "192.168.1.70") > 0.9

        order = await ask(first, *SCAN_IS_BENIGN, *operator)
        assert [event["event"] for event in order["events"]] == ["release"]
        assert order["learned"] > 100 and order["corrections"] == "shared"
        await second.reaches(MERGED, 1)
        assert await hostile_share(teacher, second, 300, "192.168.1.71") < 0.1
        story = prose(await run(second, "explain", "192.168.1.71"))
        assert "under no sanction" in story
        assert "benign An operator's corrections at node-1" in story
        assert [peer["name"] for peer in (await call(second, "Peers"))["peers"]] == ["node-1"]
        assert second.metric("origins_held") == 0

        # On a new card the node gets its corrections back, from a peer that has restarted.
        await first.stop()
        await second.stop()
        await all_ready(second.start(), first.start(state_dir=tmp_path / "new-card"))
        await first.reaches(MERGED, 1)
        assert await hostile_share(teacher, first, 0, SCANNER) < 0.1

        # Corrected anew before it has heard from any peer, it still outbids what they hold.
        await first.stop()
        await first.start(state_dir=tmp_path / "third-card", peers="").ready()
        await teacher.judge(first, scan(0, 300))
        remotely = "--node", f"node-1@{first.settings['gossip_listen']}", *operator
        await run(first, "label", SCANNER, "attack", "--since", "2023-11-14", *remotely)
        await first.stop(signal.SIGKILL)
        await first.start(peers=f"node-2@{second.settings['gossip_listen']}").ready()
        await second.reaches(MERGED, 1)
        assert await hostile_share(teacher, second, 600, "192.168.1.72") > 0.9


@in_event_loop
async def test_a_false_positive_of_the_kind_learned_teaches_the_model(start_agent, keys):
    def chat(device, minute):
        return flows(60, device, "203.0.113.9", 60 * minute, gap=1, dst_port=6667)

    async def kinds():
        return [each["kind"] for each in (await call(agent, "Sanctions"))["sanctions"]]

    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, keys=keys / "node-1").ready()
        await teacher.teach(agent, chat("192.168.1.4", 0))
        await teacher.judge(agent, chat("192.168.1.5", 1))
        assert await kinds() == ["learned"]

        order = await ask(
            agent, "release", "192.168.1.5", "--false-positive", "--keys", keys / "operator"
        )
        assert order["learned"] > 30 and order["corrections"] == "shared"
        assert [(each["kind"], each["destination"]) for each in order["exceptions"]] == [
            ("learned", "203.0.113.9")
        ]
        await teacher.judge(agent, chat("192.168.1.6", 2))
        assert await kinds() == []


@in_event_loop
async def test_only_an_operators_signature_on_the_nodes_own_draft_shares_it(
    start_pair, keys, foreign_keys
):
    node_key, operator = (Identity.load(keys / name) for name in ("node-1", "operator"))
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, second = await start_pair(broker)
        await teacher.judge(first, scan(0, 300))
        assert "only operators" in await run(
            first, *SCAN_IS_BENIGN, "--keys", node_key.folder, code=2
        )
        assert "not shared. To share them: `fogward label --share" in prose(
            await run(first, *SCAN_IS_BENIGN)
        )
        assert (await call(first, "Status"))["corrections"] == "unshared"

        draft = decode_summary((await call(first, "Corrections"))["draft"])
        doubled = {name: 2 * each for name, each in draft.tensors.items()}
        for summary, signer, complaint in (
            (draft, node_key, "the node node-1 signed for 'operator@node-1'"),
            (draft, Identity.load(foreign_keys / "operator"), "not from this fleet"),
            (replace(draft, tensors=doubled), operator, "not the node's present draft"),
            (replace(draft, origin="operator@node-2"), operator, "not the node's present draft"),
            (replace(draft, version=Version(0, 0)), operator, "not the node's present draft"),
        ):
            with pytest.raises(InputError, match=complaint):
                await call(first, "Share", wire.ShareRequest(sealed=seal(summary, signer).sealed))
        peer = Endpoint.parse(second.settings["gossip_listen"]), KeyHolder("node-2", Role.NODE)
        async with secure_channel(node_key, *peer) as channel:
            forged = gossip_pb2.PushRequest(sealed=[seal(draft, node_key).sealed])
            await channel.call("Gossip.Push", forged, 30)
        assert second.metrics("summaries") == {"summaries_total{outcome=refused}": 1}
        assert await hostile_share(teacher, second, 0, SCANNER) > 0.9

        shared = await ask(first, "label", "--share", "--keys", operator.folder)
        assert shared == {"node": "node-1", "corrections": "shared", "error": None}
        await second.reaches(MERGED, 1)


@in_event_loop
async def test_labels_habits_and_a_quiet_period_outlast_kill_9_and_a_spent_block_does_not(
    start_agent,
):
    def recent(size, **columns):
        return flows(size, at=time.time() - T0 - size, gap=1, **columns)

    device, stranger = "192.168.1.5", "203.0.113.66"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await teacher.judge(agent, flows(30, gap=60, dst_port=8883))  # a habit, long ago
        await teacher.judge(agent, recent(20, dst_port=8883))
        await teacher.judge(agent, recent(7))
        await teacher.judge(agent, recent(3, dst="198.51.100.7", dst_port=8883))
        which = "--to", "192.0.2.0/24", "--port", "8883"
        assert (
            await run(agent, "label", device, "benign", *which) == "Learned 20 flows as benign.\n"
        )
        again = await call(agent, "Label", wire.LabelRequest(host=device, port=8883))
        assert (again["learned"], again["repeated"], again["corrections"]) == (3, 20, None)
        assert agent.metrics("labels") == {
            "labels_total{outcome=learned,teacher=operator}": 23,
            "labels_total{outcome=repeated,teacher=operator}": 20,
        }
        assert "For 2 h" in await run(agent, "label", "--quiet", "2h")
        await call(agent, "Block", wire.BlockRequest(host=SCANNER, seconds=600))
        await call(agent, "Block", wire.BlockRequest(host=stranger, seconds=1))
        await agent.stop(signal.SIGKILL)
        await asyncio.sleep(1)

        await agent.start().ready()
        assert [each["host"] for each in (await call(agent, "Sanctions"))["sanctions"]] == [SCANNER]
        assert 7100 < (await call(agent, "Status"))["quiet_seconds_left"] < 7199
        assert "Quiet for another 2 h" in prose(await run(agent, "status"))
        await run(agent, "label", "--quiet", "0")
        assert (await call(agent, "Status"))["quiet_seconds_left"] is None

        await teacher.judge(agent, recent(20, dst_port=8883))
        story = await call(agent, "Explain", wire.HostRequest(host=device))
        assert "usually at most" in story["behaviour"][0]["sentence"]
        sources = [(each["source"], each["attack"]) for each in story["influences"]]
        assert ("operator", False) in sources

        said = prose(await run(agent, "release", SCANNER, "--false-positive"))
        assert f"{SCANNER} block" in said and "Nothing was excused or learned" in said
        assert agent.metrics("sanctions_active") == {}


@in_event_loop
async def test_alerts_and_drift_are_events_and_sanction_nobody(start_agent):
    def fleet(minute, minutes, dst):
        sensors = [f"192.168.2.{number}" for number in range(1, 21)]
        src = sensors * minutes
        return flows(len(src), src, dst, at=60 * minute, gap=60 / len(sensors))

    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        began = time.time()
        await teacher.judge(agent, fleet(-70, 60, "192.0.2.1"))
        await teacher.judge(agent, fleet(-10, 10, "198.51.100.1"))
        await teacher.judge(
            agent, flows(50, SCANNER, outside_addresses(50), gap=2, dst_port=23, **UNANSWERED)
        )
        drift, alert = events = teacher.events(agent)
        assert (drift["event"], drift["host"], drift["mode"]) == ("drift", None, "observe")
        assert (alert["event"], alert["host"], alert["node"]) == ("alert", SCANNER, "node-1")
        assert all(began <= each["time"] <= time.time() for each in events)
        assert all(json.dumps(each) in agent.log for each in events)
        assert (agent.metric("alerts_total"), agent.metric("drift_notices_total")) == (1, 1)
        assert agent.metrics("sanctions") == {}
        shown = prose(await run(agent, "status"))
        assert shown.index(f"alert {SCANNER}") < shown.index("drift")

        said = prose(await run(agent, "release", SCANNER, "--false-positive"))
        assert "under no sanction" in said and f"{SCANNER} scan for good any" in said
        assert (await call(agent, "Explain", wire.HostRequest(host=SCANNER)))["findings"] == []

        for request, complaint in (
            (wire.LabelRequest(host=SCANNER), "remembers no .* Without --since"),
            (wire.LabelRequest(host="printer"), "not an address"),
            (wire.LabelRequest(host=SCANNER, to=""), "not an address"),
            (wire.LabelRequest(host=SCANNER, fleet=True), "with --node instead"),
            (wire.LabelRequest(host=SCANNER, since={"date": 2}, until={"date": 1}), "come before"),
            (wire.QuietRequest(seconds=float("nan")), "7 days at most"),
        ):
            with pytest.raises(InputError, match=complaint):
                await call(agent, request.DESCRIPTOR.name.removesuffix("Request"), request)
        assert "give one of" in await run(
            agent, "label", SCANNER, "benign", "--quiet", "1h", code=2
        )


@in_event_loop
async def test_what_a_tick_teaches_is_counted_and_stored(start_agent):
    brisk = fogward_with("import fogward_core.labels.quiet_period as q\nq.ROUND_SECONDS = 0")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, command=brisk).ready()
        await call(agent, "Quiet", wire.QuietRequest(seconds=60))
        await teacher.judge(agent, flows(4))
        await until(lambda: agent.metric("labels_total{outcome=learned,teacher=quiet}") == 4)
        await agent.stop()
    assert agent.saved("SELECT teacher FROM examples") == [("quiet",)] * 4


def test_a_moment_is_an_age_a_date_or_unix_seconds():
    assert parse_moment("1h30m") == {"seconds_ago": 5400}
    assert parse_moment("2023-11-14T23:13:20+01:00") == parse_moment("1700000000") == {"date": T0}
    assert parse_moment(time.strftime("%F %T", time.localtime(T0))) == {"date": T0}
    assert parse_moment("2w") == parse_moment("14d")
    for text, clock, max_hours in (("today", 0, 25), ("yesterday", 0, 49), ("9:05", 905, 25)):
        date = parse_moment(text)["date"]
        assert int(time.strftime("%H%M", time.localtime(date))) == clock
        assert 0 <= time.time() - date <= max_hours * 3600
    for text in ("10", "25:00", "", "0001-01-01", "1s" * 5):
        with pytest.raises(InputError):
            parse_moment(text)
