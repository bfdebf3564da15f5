"""A site's own broker: the login, the trust in its certificate, and who can teach the node."""

import asyncio
import json

import pytest

from fogward_agent.config.broker import broker_of
from fogward_agent.config.loading import load_settings
from fogward_agent.doctor.broker import broker as check_broker
from fogward_core.errors import InputError
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.topics import Topics
from tests.agent.harness import SCANNER, Teacher, ask, run, scan
from tests.agent.site_broker import PASSWORD, USER, site_broker
from tests.waiting import in_event_loop, until

LOGIN = {"broker_username": USER, "broker_password": PASSWORD, "conntrack": False, "name": "node-1"}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with site_broker(tmp_path_factory.mktemp("hub")) as running:
        yield running


@pytest.mark.parametrize("is_member", [False, True])
@pytest.mark.parametrize(
    ("url", "ca", "public", "expected"),
    [
        ("mqtt://127.0.0.1:{plain}", None, "other", "accepts the login"),
        ("mqtts://localhost:{secure}", "{folder}/ca.pem", "other", "certificate is valid"),
        ("mqtts://localhost:{secure}", "{folder}/hub.pem", "other", "certificate is valid"),
        ("mqtts://localhost:{secure}", None, "ca", "certificate is valid"),
        ("mqtts://localhost:{secure}", "system", "ca", "certificate is valid"),
        ("mqtts://localhost:{secure}", None, "other", "No public CA vouches"),
        ("mqtts://localhost:{secure}", "{folder}/other.pem", "ca", "not issued by the CA in"),
        ("mqtts://127.0.0.1:{secure}", "{folder}/ca.pem", "ca", "use a name that the broker's"),
        ("mqtts://localhost:{secure}", "{folder}/gone.pem", "ca", "gone.pem: No such file"),
        ("mqtts://localhost:{secure}", "{folder}/ca.key", "ca", "holds no certificate"),
        ("mqtts://localhost:{plain}", None, "ca", "does this port speak TLS"),
        ("mqtt://localhost:{secure}", None, "ca", "does it expect TLS"),
    ],
)
def test_only_the_chosen_trust_counts(hub, keys, monkeypatch, is_member, url, ca, public, expected):
    monkeypatch.setenv("SSL_CERT_FILE", str(hub.folder / f"{public}.pem"))
    flags = LOGIN | {"broker": url.format(**vars(hub)), "broker_ca": ca and ca.format(**vars(hub))}
    found = check_broker(
        load_settings(None, flags | {"keys": keys / "node-1"} if is_member else flags)
    )
    assert expected in found.detail and PASSWORD not in found.detail
    assert (found.result == "ok") == expected.endswith(("the login", "is valid"))


def test_the_fleets_broker_is_never_trusted_under_a_public_ca(hub, keys, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(hub.folder / "ca.pem"))
    flags = {"broker": f"mqtts://localhost:{hub.secure}", "keys": keys / "node-1"}
    assert "verify failed" in check_broker(load_settings(None, flags)).detail
    assert broker_of(load_settings(None, flags), None) is None  # with damaged keys
    assert (
        "wants a login" in check_broker(load_settings(None, flags | {"broker_ca": "system"})).detail
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"broker_ca": "ca.pem"}, "broker_ca needs a broker with mqtts://"),
        ({"broker_password": PASSWORD}, "needs broker_username"),
    ],
)
def test_a_login_that_would_not_go_as_meant_is_refused(flags, complaint):
    with pytest.raises(InputError, match=complaint):
        load_settings(None, {"broker": "mqtt://hub"} | flags)


@pytest.mark.parametrize(
    ("given", "is_read"),
    [
        ("broker=mqtt://hub conntrack=true", True),
        ("broker=mqtts://hub conntrack=true keys=k", True),
        ("broker=mqtt://hub conntrack=false broker_username=me", True),
        ("broker=mqtt://hub conntrack=true broker_username=me broker_input=true", True),
        ("broker=mqtt://hub conntrack=true broker_username=me", False),
        ("broker=mqtt://hub follow=eve.json home_assistant=true", False),
        ("broker=mqtts://hub conntrack=true", False),
        ("broker=mqtts://hub conntrack=true keys=k broker_ca=system", False),
        ("broker=mqtt://hub conntrack=false broker_input=false", False),
    ],
)
def test_a_sites_broker_is_no_source_beside_another(given, is_read):
    flags = dict(each.split("=") for each in given.split())
    assert load_settings(None, flags).reads_broker == is_read


@in_event_loop
async def test_a_wrong_password_is_one_problem_until_its_file_is_mended(hub, start_agent, tmp_path):
    (file := tmp_path / "password").write_text("hunter2 wrong\n")
    settings = {"broker_username": USER, "broker_password_file": file, "log_level": "debug"}
    secure = {"broker": f"mqtts://localhost:{hub.secure}", "broker_ca": hub.folder / "ca.pem"}
    agent = start_agent(**settings, **secure)
    await until(lambda: " mode\n" in agent.log and "problem:" in agent.log)
    (problem,) = (await ask(agent, "status"))["problems"]
    assert problem["part"] == "broker" and "refused the login" in problem["text"]

    file.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    await agent.ready()
    async with Teacher(hub.client) as teacher:
        await teacher.teach(agent, scan(0, 300))
        await until(lambda: SCANNER in {each["host"] for each in teacher.events(agent)})
    assert agent.metric("problems") == 0
    assert agent.log.count("refused the login") == 1 and "hunter2" not in agent.log


@in_event_loop
async def test_a_device_on_the_broker_cannot_teach_and_home_assistant_sees_the_gateway(
    hub, start_agent, tmp_path
):
    (log := tmp_path / "eve.json").touch()
    login = {"broker_username": USER, "broker_password": PASSWORD, "home_assistant": True}
    agent = await start_agent("hall", broker=hub.client.url, follow=log, **login).ready()
    topics, heard = Topics("hall"), {}
    async with BrokerLink(hub.client, ["#"], heard.__setitem__) as link:
        await until(lambda: heard.get(f"{topics.gateway}/mode") == b"observe")
        flow = {"src": SCANNER, "dst": "192.0.2.1", "protocol": "tcp", "dst_port": 23}
        link.publish(topics.flows_json, json.dumps(flow).encode())
        await until(lambda: topics.flows_json in heard)
        await run(agent, "block", SCANNER)
        await until(
            lambda: heard[f"{topics.gateway}/blocked"] == b"1" and topics.sanctions in heard
        )
        assert agent.metrics("messages_received") == {}
        agent.process.kill()
        await until(lambda: heard[topics.status] == b"offline")


@in_event_loop
async def test_a_denied_subscription_is_a_refusal_that_names_the_topic():
    async def deny(reader, writer):
        for answer in (b"\x20\x02\0\0", b"\x90\x03\0\x01\x80"):
            await reader.read(999)
            writer.write(answer)
        await reader.read()
        writer.close()

    refusals = []
    async with await asyncio.start_server(deny, "127.0.0.1", 0) as server:
        url = "mqtt://{}:{}".format(*server.sockets[0].getsockname())
        broker = broker_of(load_settings(None, {"broker": url}), None)
        async with BrokerLink(broker, ["a/b"], on_refusal=refusals.append):
            await until(lambda: refusals)
    assert refusals[0].endswith("refused a subscription. Let this client read a/b")
