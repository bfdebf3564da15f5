import asyncio
import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from getpass import getuser

import pytest

from fogward_core.detectors.fedavg.updates import unpack
from fogward_core.detectors.registry import basis_of, make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_core.models.priors import read_prior
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.pki.authority import create_fleet, renew, revoke
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.revocations import KeyId
from fogward_proto.pki.sealing import seal, signed_by, unseal
from fogward_proto.rpc.status import RpcError
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, all_ready, ask, prose, run, scan
from tests.agent.sources.test_mosquitto import MOSQUITTO
from tests.command import fogward
from tests.waiting import PATIENCE_SECONDS, free_port, in_event_loop, until

MERGED, RELEASED = "summaries_total{outcome=merged}", "summaries_total{outcome=released}"
OK, FAILED = "gossip_exchanges_total{outcome=ok}", "gossip_exchanges_total{outcome=failed}"
REVOKED = "gossip_callers_refused_total{reason=revoked}"
LAST = Version(2**64 - 1, 2**64 - 1)


class Fleet:
    """Each agent has its own copy of its keys, so it hears of changes only as a gateway would."""

    def __init__(self, folder, start_agent):
        self.keys = folder / "keys"
        self.address = {number: Endpoint("127.0.0.1", free_port()) for number in range(1, 5)}
        self._folder, self._start_agent = folder, start_agent
        create_fleet(self.keys, 3, operators=["operator", "ann"])

    def deliver(self, name):
        return shutil.copytree(self.keys / name, self._folder / f"{name}-keys", dirs_exist_ok=True)

    def peer(self, number):
        return f"node-{number}@{self.address[number]}"

    def start(self, number, calls=(), **settings):
        return self._start_agent(
            f"node-{number}",
            keys=self.deliver(f"node-{number}"),
            gossip_listen=self.address[number],
            gossip_interval=0.1,
            peers=",".join(map(self.peer, calls)),
            **settings,
        )

    async def call(self, number, method, request, key=None):
        key = key or Identity.load(self.keys / "node-3")
        expected = KeyHolder(f"node-{number}", Role.NODE)
        async with secure_channel(key, self.address[number], expected) as channel:
            return await channel.call(f"Gossip.{method}", request, 30)

    async def held_by(self, number, model):
        reply = await self.call(number, "Swap", wire.SwapRequest(basis=basis_of(model)))
        authority = Identity.load(self.keys / "node-3").authority
        return {each.origin: each for each in (unseal(one, authority) for one in reply.sealed)}


@pytest.fixture
def fleet(tmp_path, start_agent):
    return Fleet(tmp_path, start_agent)


async def comes_to(question, answer):
    for _ in range(10 * PATIENCE_SECONDS):
        if (latest := await question()) == answer:
            break
        await asyncio.sleep(0.1)
    assert latest == answer


def detector(name="pooled"):
    return make_detector(name, DIMENSION, prior=read_prior("starter"))


@in_event_loop
async def test_a_revoked_node_is_shut_out_and_unlearned_until_it_has_a_new_key(fleet):
    model, stolen = detector(), Identity.load(fleet.keys / "node-1")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        victim, peer = await all_ready(
            fleet.start(1, calls=[2], broker=broker.url), fleet.start(2, [1], broker=broker.url)
        )

        async def score(first_id):
            return (await teacher.judge(peer, scan(first_id, 30, f"192.168.1.{first_id}"))).score

        untaught = await score(10)
        await teacher.teach(victim, scan(0, 300))
        await peer.reaches("job_seconds_count", 1)
        assert await score(50) != pytest.approx(untaught, abs=0.02)

        tensors = (await fleet.held_by(2, model))["node-1"].tensors
        last_word = seal(Summary("node-1", LAST, basis_of(model), tensors), stolen).sealed
        await fleet.call(2, "Push", wire.PushRequest(sealed=[last_word]), stolen)
        await victim.reaches(RELEASED, 2)  # it tries to outbid that
        await peer.stop()
        await peer.start().ready()

        told = await ask(peer, "revoke", "node-1", "--dir", fleet.keys, "--node", fleet.peer(2))
        assert (told["number"], told["era"]) == (1, 1)
        assert told["nodes"] == [{"node": "node-2", "error": None}]
        assert (peer.metric("keys_revoked"), peer.metric("origins_held")) == (1, 0)
        assert await score(90) == pytest.approx(untaught, abs=0.01)
        await peer.reaches(REVOKED, 1)
        await until(lambda: "our own key is revoked" in victim.log)
        assert "Problem its key is revoked" in prose(await run(victim, "status"))
        await peer.reaches(FAILED, peer.metric(FAILED) + 2)
        assert "its keys before key 2 are revoked" in await run(peer, "peers", "--json")
        await victim.reaches(FAILED, victim.metric(FAILED) + 2)
        assert "this node's own key is revoked" in prose(await run(victim, "peers"))
        await until(lambda: not peer.saved("SELECT origin FROM summaries"))
        assert (await teacher.judge(victim, scan(300, 300))).action.any()

        await victim.stop()
        await peer.stop(signal.SIGKILL)
        await peer.start().ready()
        with pytest.raises(RpcError, match="key 1 of node-1 is revoked"):
            await fleet.call(2, "Push", wire.PushRequest(), stolen)
        await fleet.call(2, "Push", wire.PushRequest(sealed=[last_word]))  # relayed
        assert peer.metric(REVOKED) == 2
        assert await fleet.held_by(2, model) == {}

        await victim.start().ready()
        assert "renew node-1" in fogward("init", fleet.keys, "--node", "node-1").stdout
        assert "made key 2 of node-1" in await run(peer, "renew", "node-1", "--dir", fleet.keys)
        fleet.deliver("node-1")
        await peer.reaches(MERGED, 1)
        assert peer.metric("origins_held") == 1

        # While it is away, a restart must not make it pass for revoked, and drop out of --fleet.
        await victim.stop()
        await peer.stop()
        (known,) = (await ask(await peer.start().ready(), "peers"))["peers"]
        assert (known["name"], known["revoked"]) == ("node-1", False)

        await peer.stop()
        revoke(fleet.keys, ["node-1"])
        fleet.deliver("node-2")
        (known,) = (await ask(await peer.start().ready(), "peers"))["peers"]
        assert known["refusal"] == "key 2 of node-1 is revoked"
        await until(lambda: not peer.saved("SELECT origin FROM summaries"))


@in_event_loop
async def test_the_list_reaches_nodes_that_were_away_or_share_nothing_and_svm_starts_over(fleet):
    model = detector("svm")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, away = await all_ready(
            fleet.start(1, detector="svm", broker=broker.url),
            fleet.start(2, calls=[1], detector="threshold"),
        )
        await away.stop()
        await teacher.teach(first, scan(0, 50))
    await first.reaches(RELEASED, 1)

    async def era():
        return unpack((await fleet.held_by(1, model))["node-1"].tensors, model.starter)[1]

    assert await era() == 0
    create_fleet(fleet.keys, 4)
    newcomer = fleet.start(4, calls=[1], detector="fhats")
    shown = prose(await run(first, "revoke", "generator", "--dir", fleet.keys))
    assert "generator 1" in shown and "compromised The local agent has list 1." in shown
    await all_ready(away.start(), newcomer)
    await away.reaches("keys_revoked", 1)
    await newcomer.reaches("keys_revoked", 1)
    await comes_to(era, 1)


@in_event_loop
async def test_nodes_join_and_renew_and_an_operator_is_revoked_while_the_fleet_runs(fleet):
    model, ann = detector(), fleet.deliver("ann")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        node = await fleet.start(1, broker=broker.url).ready()
        await teacher.teach(node, scan(0, 300))
    await run(node, "label", SCANNER, "benign", "--since", "2023-11-14", "--keys", ann)
    assert create_fleet(fleet.keys, 4) == [("node-4", Role.NODE)]
    newcomer = await fleet.start(4, calls=[1]).ready()
    await newcomer.reaches(MERGED, 2)

    async def signers():
        held = await fleet.held_by(4, model)
        return {origin: KeyId.of(signed_by(each.sealed)) for origin, each in held.items()}

    (renewed,) = renew(fleet.keys, ["node-1"])
    fleet.deliver("node-1")
    await comes_to(signers, {"node-1": ("node-1", 2), "operator@node-1": ("ann", 1)})
    expiry = node.metric("certificate_expiry_timestamp_seconds")
    assert expiry == renewed.not_valid_after_utc.timestamp()

    assert revoke(fleet.keys, ["node-1"], only_old=True).era == 0
    await run(node, "revoke", "ann", "--dir", fleet.keys)
    await newcomer.reaches("keys_revoked", 2)
    await newcomer.reaches(OK, newcomer.metric(OK) + 2)  # which takes node-1's new key
    assert await signers() == {"node-1": ("node-1", 2)}
    refusal = await run(node, "status", "--node", fleet.peer(1), "--keys", ann, code=2)
    assert "key 1 of ann is revoked" in refusal
    assert node.metric(REVOKED) == 1
    assert "key 1 of ann is revoked" in await run(node, "label", "--share", "--keys", ann, code=2)


def test_a_list_that_reached_no_node_is_kept_and_says_so(fleet):
    def command(*arguments):
        return fogward("revoke", *arguments, "--node", fleet.peer(1), cwd=fleet.keys.parent)

    refused = command("node-2", "--old")
    assert refused.returncode == 2 and "has no old key" in refused.stderr
    unsent = command("node-2", "--json")
    assert unsent.returncode == 1 and "the list is written" in unsent.stderr
    assert [each["name"] for each in json.loads(unsent.stdout)["revoked"]] == ["node-2"]
    assert Identity.load(fleet.keys / "node-1").revocations.number == 1


def test_retiring_an_operators_key_asks_for_new_signatures(fleet):
    renew(fleet.keys, ["ann", "node-1"])
    told = fogward(
        "revoke", "--old", "ann", "node-1", "--node", fleet.peer(1), cwd=fleet.keys.parent
    )
    assert prose(told.stdout).count("Sign them again") == 1
    assert "`fogward label --share --fleet --keys keys/ann`" in prose(told.stdout)


@pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto: apt-get install mosquitto")
@in_event_loop
async def test_mosquitto_takes_the_list_and_an_agent_returns_with_its_new_key(fleet, caplog):
    port, home = free_port(), fleet.keys / "broker"
    (configuration := fleet.keys.parent / "mosquitto.conf").write_text(
        f"user {getuser()}\nacl_file {home}/acl\nlistener {port} 127.0.0.1\n"
        f"cafile {home}/ca.pem\ncertfile {home}/cert.pem\nkeyfile {home}/key.pem\n"
        f"crlfile {home}/crl.pem\nrequire_certificate true\nuse_identity_as_username true\n"
    )

    @contextmanager
    def mosquitto():
        with subprocess.Popen([MOSQUITTO, "-c", configuration]) as process:
            try:
                yield
            finally:
                process.kill()

    async def is_refused(key, why):
        async with BrokerLink(Broker("localhost", port, key)) as link:
            await until(lambda: why in caplog.text)
        return link.connections == 0

    old = Identity.load(shutil.copytree(fleet.keys / "node-1", fleet.keys.parent / "old"))
    with mosquitto():
        node = await fleet.start(1, broker=f"mqtts://localhost:{port}").ready()
        renew(fleet.keys, ["node-1"])
        revoke(fleet.keys, ["node-1"], only_old=True)
        fleet.deliver("node-1")
        await until(lambda: "now using key 2 of node-1" in node.log)
    with mosquitto():
        await until(lambda: node.log.count("connected to") == 2)
        assert await is_refused(old, "no link to")
        other = Identity.load(fleet.keys / "node-2")
        knowing = replace(other, revocations=revoke(fleet.keys, ["broker"]))
        assert await is_refused(knowing, "the broker's key is revoked")
