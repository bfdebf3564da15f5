import dataclasses
import re
import socket

import pytest

from fogward_agent.config.ineffective_settings import ineffective_settings
from fogward_agent.config.loading import load_identity, load_settings, node_name
from fogward_agent.config.settings import SETTINGS, Settings
from fogward_agent.sources.registry import has_flow_source
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.response.policy import Policy
from tests.command import fogward


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    file = tmp_path / "agent.toml"
    file.write_text('seed = 1\nblock_seconds = 1\nlocal = ["10.0.0.0/8"]\nname = "from-file"')
    monkeypatch.setenv("FOGWARD_SEED", "2")
    monkeypatch.setenv("FOGWARD_BLOCK_SECONDS", "2")
    monkeypatch.setenv("FOGWARD_NAME", "")
    settings = load_settings(file, {"seed": "3"})
    assert (settings.seed, settings.policy.block_seconds) == (3, 2)
    assert (settings.local, settings.name) == (("10.0.0.0/8",), "from-file")


def test_peers_in_each_spelling(monkeypatch):
    monkeypatch.setenv("FOGWARD_PEERS", "a:1, b@10.0.0.2:2,c@[fd00::3]:3,10.0.0.4:4,")
    assert load_settings(None, {"keys": "k"}).peers == (
        (None, ("a", 1)),
        ("b", ("10.0.0.2", 2)),
        ("c", ("fd00::3", 3)),
        (None, ("10.0.0.4", 4)),
    )


def test_defaults_are_alone_on_loopback_with_the_whole_policy():
    settings = load_settings(None, {})
    assert (settings.broker, settings.peers, settings.gossip_listen) == (None, (), None)
    assert settings.http_listen.is_loopback
    assert settings.policy == Policy()
    assert {field.name for field in dataclasses.fields(Policy)} < SETTINGS.keys()


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("name", "Not/A/Name", "FOGWARD_NAME.*not a valid name"),
        ("broker", "localhost:1883", "FOGWARD_BROKER.*mqtt://"),
        ("detector", "magic", "FOGWARD_DETECTOR.*pooled"),
        ("seed", "-1", "FOGWARD_SEED"),
        ("local", "10.0.0.0/8,10.0.0.0/33", "FOGWARD_LOCAL.*/33"),
        ("peers", "10.0.0.2:0", "FOGWARD_PEERS.*needs the port"),
        ("aggregator", "10.0.0.2:7470", "FOGWARD_AGGREGATOR.*@10.0.0.2"),
        ("gossip_address", "0.0.0.0:7470", "FOGWARD_GOSSIP_ADDRESS.*that a peer could call"),
        ("gossip_address", "barn.lan:7470", "gossip_address needs peers or gossip_listen"),
        ("privacy_rounds", "10", "privacy_rounds needs privacy_epsilon"),
        ("peers", "node-2", "FOGWARD_PEERS.*host:port"),
        ("gossip_interval", "nan", "FOGWARD_GOSSIP_INTERVAL"),
        ("http_listen", "9470", "FOGWARD_HTTP_LISTEN.*host:port"),
        ("block_seconds", "inf", "FOGWARD_BLOCK_SECONDS"),
        ("brokr", "x", "unknown setting FOGWARD_BROKR.*did you mean broker"),
        ("peers", "node-2:7470", "peers needs keys"),
        ("gossip_listen", "127.0.0.1:7470", "gossip_listen needs keys"),
        ("http_listen", "0.0.0.0:9470", "http_listen beyond loopback needs keys"),
        ("home_assistant", "true", "home_assistant needs broker"),
        ("home_assistant_prefix", "ha/#", "FOGWARD_HOME_ASSISTANT_PREFIX"),
    ],
)
def test_a_bad_variable_is_named(monkeypatch, key, value, complaint):
    monkeypatch.setenv(f"FOGWARD_{key.upper()}", value)
    with pytest.raises(InputError, match=complaint):
        load_settings(None, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sead = 1", "unknown setting sead in .*agent.toml; did you mean seed"),
        ("_env_file = 'x'", "unknown setting _env_file"),
        ("http_listen = 9470", "http_listen in .*agent.toml: should be text"),
        ("peers = [1]", "peers in .*agent.toml"),
        ("seed = ", "is not TOML"),
    ],
)
def test_a_bad_key_in_the_file_is_named(tmp_path, text, complaint):
    (tmp_path / "agent.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        load_settings(tmp_path / "agent.toml", {})


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--gossip-interval", "soon"], "gossip_interval (from the command line)"),
        (["--set", "queue_flow=1"], "did you mean queue_flows"),
        (["--name", "a", "--prior", "absent"], "prior: cannot read"),
    ],
)
def test_a_bad_flag_stops_start_up_before_any_state_is_made(tmp_path, flags, complaint):
    result = fogward("agent", "--state-dir", tmp_path / "state", "--set", "conntrack=false", *flags)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert not (tmp_path / "state").exists()


def given(text):
    return load_settings(None, {"keys": "k", **dict(pair.split("=") for pair in text.split())})


@pytest.mark.parametrize(
    "text",
    [
        "alert_evidence=50 rate_limit_evidence=20",
        "alert_evidence=50 block_evidence=20",
        "rate_limit_evidence=50 block_evidence=20",
        "rate_limit_seconds=50 longest_seconds=20",
        "block_seconds=50 longest_seconds=20",
        "http_listen=127.0.0.1:7000 gossip_listen=0.0.0.0:7000",
        "http_listen=localhost:7000 gossip_listen=127.0.0.1:7000",
        "http_listen=127.0.0.1:2323 decoy_ports=23,2323",
        "gossip_listen=10.0.0.1:23 decoy_ports=23",
        "broker=mqtt://localhost decoy_ports=1883",
        "broker=mqtt://127.0.0.1:7000 http_listen=0.0.0.0:7000",
    ],
)
def test_a_contradiction_is_refused_with_both_names(text):
    with pytest.raises(InputError) as refusal:
        given(text)
    assert all(name in str(refusal.value) for name in re.findall(r"(\w+)=", text))


def test_default_ports_collide_too_but_only_where_something_listens():
    for text in ("decoy_ports=9470", "decoy_ports=7470 peers=a:1"):
        with pytest.raises(InputError, match="_listen and decoy_ports both use TCP port"):
            given(text)
    assert given("decoy_ports=7470,1883,1883 broker=mqtt://hub.lan").decoy_ports
    assert given("http_listen=127.0.0.1:0 gossip_listen=127.0.0.1:0").gossips
    assert given("http_listen=127.0.0.1:7000 gossip_listen=10.0.0.1:7000").gossips


@pytest.mark.parametrize(
    ("text", "evidence", "seconds"),
    [
        ("", (10, 30, 200), (300, 900, 86_400, 60)),
        ("rate_limit_evidence=5", (5, 5, 200), (300, 900, 86_400, 60)),
        ("block_evidence=20", (10, 20, 20), (300, 900, 86_400, 60)),
        ("block_evidence=1", (1, 1, 1), (300, 900, 86_400, 60)),
        ("rate_limit_evidence=500", (10, 500, 500), (300, 900, 86_400, 60)),
        ("alert_evidence=500", (500, 30, 200), (300, 900, 86_400, 60)),
        ("longest_seconds=30", (10, 30, 200), (30, 30, 30, 30)),
        ("longest_seconds=30 unproven_seconds=90", (10, 30, 200), (30, 30, 30, 30)),
        ("block_seconds=100000", (10, 30, 200), (300, 100_000, 100_000, 60)),
    ],
)
def test_a_default_gives_way_to_a_setting(text, evidence, seconds):
    policy = given(text).policy
    assert (policy.alert_evidence, policy.rate_limit_evidence, policy.block_evidence) == evidence
    assert seconds == (
        policy.seconds(Action.RATE_LIMIT, 0, proven=True),
        policy.seconds(Action.BLOCK, 0, proven=True),
        policy.seconds(Action.BLOCK, 20, proven=True),
        policy.seconds(Action.BLOCK, 0, proven=False),
    )


@pytest.mark.parametrize(
    ("text", "subjects"),
    [
        ("", ""),
        ("local=10.0.0.0/8,fd00::/8 protected=10.0.0.0/8 peers=a:1 gossip_interval=5", ""),
        ("conntrack=false decoy_ports=23 follow_alerts=eve", "no follow_alerts decoy_ports"),
        ("alert_evidence=50", "alert_evidence"),
        ("local=10.1.0.0/16 protected=::/0,10.0.0.0/8", "protected"),
        ("netflow_exporters=10.0.0.1 gossip_interval=5", "netflow_exporters gossip_interval"),
        ("detector=svm peers=a:1 aggregation_rule=median", ""),
        ("detector=svm peers=a:1 aggregator=a:2 aggregation_rule=median", "aggregation_rule"),
        ("detector=svm privacy_epsilon=1", "privacy_epsilon"),
        ("detector=hats prior=demo", "prior"),
    ],
)
def test_a_setting_without_effect_is_named(text, subjects):
    remarks = ineffective_settings(given(text), has_flow_source(given(text)))
    assert [each.split()[0] for each in remarks] == subjects.split()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--http-listen", "127.0.0.1:7480"], "--listen and --http-listen both use port 7480"),
        (["--parent", "hub@localhost:7480"], "--parent points at this aggregator's --listen"),
    ],
)
def test_an_aggregators_ports_are_kept_apart(flags, complaint):
    result = fogward("aggregator", "--keys", "absent", *flags)
    assert (result.returncode, complaint in result.stderr) == (2, True)


def test_the_name_is_the_certificates_or_else_the_hosts(keys, monkeypatch):
    def name(**flags):
        settings = load_settings(None, flags)
        return node_name(settings, load_identity(settings))

    monkeypatch.setattr(socket, "gethostname", lambda: "Barn-Pi.lan")
    assert (name(), name(name="given"), name(keys=keys / "node-2")) == (
        "barn-pi",
        "given",
        "node-2",
    )
    with pytest.raises(InputError, match="the keys belong to node-2"):
        name(keys=keys / "node-2", name="node-1")
    with pytest.raises(InputError, match="has the role operator"):
        name(keys=keys / "operator")
    with pytest.raises(InputError, match="keys: cannot read"):
        name(keys=keys)


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("seed", ["12", " +12 ", "12.0", "1_2", 12.0], 12),
        ("seed", [str(2**64 + 1)], 2**64 + 1),
        ("save_interval", [".5", "5e-1", 0.5], 0.5),
        ("read_names", ["No", "off", "0", "FALSE", 0, False], False),
        ("mode", ["Enforce"], "enforce"),
    ],
)
def test_a_value_may_be_spelled_in_the_usual_ways(name, spellings, value):
    for found in (getattr(Settings(**{name: each}), name) for each in spellings):
        assert (found, type(found)) == (value, type(value))


def test_every_bad_value_is_named_at_once():
    bad = {"mode": 1, "read_names": "2", "follow": 7, "seed": 1.5, "save_interval": "nan"}
    with pytest.raises(InputError) as refused:
        Settings(**bad, block_seconds=0, max_examples=-1, sead=1)
    assert refused.value.problems == {
        "sead": "there is no such setting",
        "mode": "should be observe or enforce",
        "read_names": "should be true or false",
        "follow": "should be a list",
        "seed": "should be a whole number",
        "save_interval": "should be a finite number",
        "block_seconds": "should be greater than 0",
        "max_examples": "should be at least 0",
    }
