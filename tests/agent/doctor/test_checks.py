"""What an operator is told of keys, state files and an aggregator that are amiss."""

import shutil

import pytest

from fogward_agent.config.loading import load_keyring, load_settings
from fogward_agent.config.peers import Peer
from fogward_agent.control.handlers.peers import report_peers
from fogward_agent.doctor import checks
from fogward_agent.gossip.member_saver import MemberSaver
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.membership import Membership
from fogward_core.jobs import catch_up
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_proto.pki.authority import create_fleet, renew, revoke
from tests.agent.harness import ask, prose, run
from tests.waiting import free_port, in_event_loop


@pytest.fixture
def authority(tmp_path):
    create_fleet(tmp_path / "keys", 1)
    return tmp_path / "keys"


@pytest.fixture
def gateway(tmp_path, authority):
    (tmp_path / "state").mkdir()
    own = shutil.copytree(authority / "node-1", tmp_path / "own")
    return load_settings(None, {"keys": own, "state_dir": tmp_path / "state"})


@pytest.mark.parametrize("retired", [False, True])
def test_doctor_asks_for_a_renewal_only_if_there_is_no_newer_key(authority, gateway, retired):
    assert checks.keys(gateway).detail.startswith("key 1 of node-1, valid until")
    if retired:
        renew(authority, ["node-1"])
    (gateway.keys / "crl.pem").write_bytes(revoke(authority, ["node-1"], only_old=retired).pem)
    with pytest.raises(InputError, match=r"key 1 of node-1 is revoked.*copy the newest") as found:
        checks.keys(gateway)
    assert ("fogward renew node-1" in str(found.value)) != retired


def test_doctor_warns_of_a_folder_in_place_of_a_log(tmp_path):
    (tmp_path / "eve.json").touch()
    assert checks.followed(tmp_path / "eve.json").result == "ok"
    assert checks.followed(tmp_path).result == "warning"


def test_doctor_reads_the_privacy_budget(tmp_path):
    pytest.importorskip("opendp")
    settings = load_settings(None, {"state_dir": tmp_path, "detector": "svm", "privacy_epsilon": 4})
    (tmp_path / "privacy.json").write_text('{"format_version": 1, "spent": "3/2", "labels": 0}')
    assert checks.privacy(settings) == ("ok", "2.5 of a budget of 4 is left")
    (tmp_path / "privacy.json").write_text("")
    with pytest.raises(InputError, match=r"privacy\.json cannot be used"):
        checks.privacy(settings)


@in_event_loop
async def test_a_damaged_saved_list_is_not_blamed_on_the_keys(authority, gateway):
    await load_keyring(gateway).take(revoke(authority, ["generator"]).pem)
    (saved,) = gateway.state_dir.glob("crl-*.pem")
    saved.write_bytes(saved.read_bytes()[:100])
    with pytest.raises(InputError, match=r"^\S+crl-\w+\.pem: .* Copy the CA's crl\.pem over it"):
        load_keyring(gateway)
    shutil.copy(authority / "ca" / "crl.pem", saved)
    assert load_keyring(gateway).revocations.number == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "cannot be used: Invalid JSON"),
        (
            '{"members": [["a"]]}',
            "cannot be used: members[0]: ",
        ),
        ('{"format_version": 2, "members": 7}', "has format 2, and this Fogward reads up to 1"),
    ],
)
def test_an_unusable_list_of_members_is_named(tmp_path, content, complaint):
    (tmp_path / "members.json").write_text(content)
    MemberSaver(Membership("node-1", 30), tmp_path, metrics := AgentMetrics("node-1", "pooled"))
    (problem,) = metrics.problems.listed()
    assert f"members.json {complaint}" in problem.text


def test_peers_gives_the_trust_in_an_aggregators_model():
    detector = make_detector("svm", DIMENSION, prior=read_prior("starter"))
    detector.gossips = False
    detector.merge("hub", pack(Contribution(-detector.starter, 100), 0))
    catch_up(detector)
    (hub,) = report_peers(Node("node-1", detector), None, Peer.parse("hub:7480")).peers
    assert hub.HasField("trust") and hub.trust < 0.5 and "of the prior's" in hub.trust_reason


@in_event_loop
async def test_an_aggregator_is_shown_among_the_peers_and_never_commanded(start_agent, keys):
    hub = f"hub@127.0.0.1:{free_port()}"
    agent = await start_agent(keys=keys / "node-1", detector="svm", aggregator=hub).ready()
    assert f"aggregator is {hub}. This node holds no trained" in prose(await run(agent, "peers"))
    answers = await ask(agent, "mode", "--fleet", "--keys", keys / "operator")
    assert [each["node"] for each in answers] == ["node-1"]
