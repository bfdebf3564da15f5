import re

import pytest

from fogward_agent.config.settings import SETTINGS
from fogward_cli.demo.settings import check_settings, wanted_settings, why_reserved
from fogward_core.errors import InputError


def settings(sharing="gossip", nodes=3, **flags):
    return check_settings(*wanted_settings(flags), sharing, nodes)


def test_a_flag_overrides_a_variable_and_the_variables_are_named(monkeypatch, capsys):
    monkeypatch.setenv("FOGWARD_BLOCK_SECONDS", "77")
    monkeypatch.setenv("FOGWARD_GOSSIP_INTERVAL", "9")
    agents = settings(gossip_interval="2").agents
    assert (agents["block_seconds"], agents["gossip_interval"]) == ("77", "2")
    said = capsys.readouterr().err
    assert "FOGWARD_BLOCK_SECONDS" in said and "FOGWARD_GOSSIP_INTERVAL" not in said


def test_a_real_agents_variables_are_left_out_and_named(monkeypatch, capsys):
    real = {"STATE_DIR": "/srv/real", "CONNTRACK": "true", "NOTIFY": "ntfy://secret"}
    for name, value in real.items():
        monkeypatch.setenv(f"FOGWARD_{name}", value)
    assert settings(None).agents == {"conntrack": "false", "simulated": "true"}
    said = capsys.readouterr().err
    assert all(f"FOGWARD_{name}" in said for name in real) and "secret" not in said


def test_every_setting_that_names_a_file_a_port_or_a_secret_is_reserved():
    outside = {
        name
        for name, field in SETTINGS.items()
        if re.search("Path|Endpoint|Peer|Secret", str(field.type))
    }
    harmless = {"model", "lifelines"}  # a file that is only read, and addresses that nobody calls
    assert {name for name in outside if not why_reserved(name)} == harmless


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"simulated": "false"}, "cannot change simulated"),
        ({"block_second": "1"}, "did you mean block_seconds"),
        ({"block_seconds": "soon"}, r"block_seconds \(from the command line\)"),
        ({"secure_aggregation": "true"}, "needs an aggregator"),
    ],
)
def test_a_bad_setting_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        settings(**flags)


def test_the_aggregator_follows_the_agents_settings(capsys):
    def flags(**more):
        return settings("aggregator", detector="svm", **more).aggregator_flags

    assert "--rule=median" in flags(aggregation_rule="MEDIAN")
    assert "--secure" in flags(secure_aggregation="yes")
    assert capsys.readouterr().err == ""
    with pytest.raises(InputError, match="--nodes 3"):
        flags(secure_aggregation="yes", nodes=2)
