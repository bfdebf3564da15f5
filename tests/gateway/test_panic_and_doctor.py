"""The commands that reach into the kernel, in the test bed."""

import getpass
import json
import os
import signal

import pytest

from fogward_proto.pki.authority import create_fleet
from tests.command import FOGWARD
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, DEVICE_MAC, GATEWAY, LAN, ROUTER, SERVER

pytestmark = pytest.mark.programs("ping")

POWERLESS = "setpriv", "--bounding-set=-net_admin"


def run(bed, *arguments, code=0, before=()):
    result = bed.gateway.run(*before, *FOGWARD, *arguments, "--json", check=False)
    assert result.returncode == code, (result.stdout, result.stderr)
    return json.loads(result.stdout)


def gets_through(bed):
    return bed.device.run("ping", "-c1", "-W0.5", SERVER, check=False).returncode == 0


def failures(diagnosis):
    return {e["check"]: e["detail"] for e in diagnosis["checks"] if e["result"] == "failed"}


@pytest.fixture
def blocking(bed, tmp_path):
    assert gets_through(bed)
    agent = GatewayAgent(bed, tmp_path / "state", mode="enforce").start()
    agent.command("block", DEVICE)
    assert not gets_through(bed)
    return agent


def test_orders_reach_the_kernel_before_they_return(bed, blocking):
    (sanction,) = blocking.command("sanctions")["sanctions"]
    assert (sanction["host"], sanction["mac"]) == (DEVICE, DEVICE_MAC)
    assert sanction["packets_dropped"] == 1
    for host, reason in ((GATEWAY, "it is this gateway"), (ROUTER, "this gateway's router")):
        refusal = run(bed, "block", host, "--state-dir", blocking.state_dir, code=2)
        assert refusal["error"].endswith(reason)
    for *order, open_afterwards in (
        ("mode", "observe", True),
        ("mode", "enforce", False),
        ("release", DEVICE_MAC.upper(), True),
        ("block", DEVICE, False),
        ("undo", True),
        ("undo", False),
        ("allow", DEVICE, True),
    ):
        blocking.command(*order)
        assert gets_through(bed) == open_afterwards, order


@pytest.mark.parametrize("fate", ["well", "hung", "dead"])
def test_panic_ends_enforcement_for_good(bed, blocking, fate):
    if fate == "hung":
        os.killpg(blocking.process.pid, signal.SIGSTOP)
    elif fate == "dead":
        blocking.stop(signal.SIGKILL)
    assert not gets_through(bed)
    assert blocking.command("panic")["ok"]
    assert gets_through(bed)

    if fate == "hung":
        os.killpg(blocking.process.pid, signal.SIGCONT)
    elif fate == "dead":
        blocking.start()
    eventually(lambda: "fogward" in bed.gateway.run("nft", "list", "tables").stdout)
    eventually(lambda: "fogward panic" in str(blocking.command("history")))
    assert blocking.command("status")["mode"] == "observe"
    assert gets_through(bed)


def test_panic_removes_the_rules_whatever_else_fails(bed, blocking, tmp_path):
    def outcomes(*arguments):
        steps = run(bed, "panic", *arguments, code=1)["steps"]
        return {each["step"]: each["ok"] for each in steps}

    os.killpg(blocking.process.pid, signal.SIGSTOP)
    missing = outcomes("--state-dir", tmp_path / "missing")
    assert missing == {"mode": False, "firewall": True, "agent": False}
    assert gets_through(bed)
    assert outcomes("--config", tmp_path / "missing") == {"mode": False, "firewall": True}
    os.killpg(blocking.process.pid, signal.SIGCONT)
    eventually(lambda: not gets_through(bed))

    (blocking.state_dir / ".mode.json.partial").mkdir()  # so that no one can save the mode
    unsaved = outcomes("--state-dir", blocking.state_dir)
    assert unsaved == {"mode": False, "firewall": True, "agent": True}
    assert blocking.command("mode")["mode"] == "observe"
    assert gets_through(bed)
    (blocking.state_dir / ".mode.json.partial").rmdir()
    assert blocking.command("panic")["ok"]


def test_panic_from_elsewhere_sets_the_mode(bed, tmp_path):
    create_fleet(tmp_path, 1)
    settings = {"keys": tmp_path / "node-1", "gossip_listen": "0.0.0.0:7470", "mode": "enforce"}
    GatewayAgent(bed, tmp_path / "state", **settings).start().command("block", DEVICE)
    assert not gets_through(bed)
    remote = "--node", f"node-1@{GATEWAY}:7470", "--keys", tmp_path / "operator"
    assert "The mode is observe" in bed.neighbour.run(*FOGWARD, "panic", *remote).stdout
    assert gets_through(bed)


def test_an_order_that_the_firewall_cannot_follow_fails(bed, tmp_path):
    state = "--state-dir", tmp_path / "state"
    bed.gateway.start(*POWERLESS, *FOGWARD, "agent", *state, "--set", "conntrack=false")
    eventually(lambda: not bed.gateway.run(*FOGWARD, "mode", *state, check=False).returncode)
    assert "CAP_NET_ADMIN" in run(bed, "mode", "enforce", *state, code=1)["error"]
    assert "firewall does not have it" in run(bed, "block", DEVICE, *state, code=1)["error"]
    assert "CAP_NET_ADMIN" in run(bed, "status", *state)["firewall_problem"]


def test_the_doctor_describes_the_site_and_changes_nothing(bed, tmp_path):
    def kernel():
        accounting = bed.gateway.run("sysctl", "-a", "-r", "nf_conntrack_acct").stdout
        return accounting, bed.gateway.run("nft", "list", "ruleset").stdout

    before, state = kernel(), ("--state-dir", tmp_path / "state")
    found = run(bed, "doctor", *state, "--set", "mode=enforce")
    assert (kernel(), list(tmp_path.iterdir())) == (before, [])
    assert LAN in found["local"]
    assert {"network": f"{ROUTER}/32", "reason": "this gateway's router"} in found["never_blocked"]
    dns = {"address": GATEWAY, "protocol": "udp", "port": 53, "purpose": "DNS"}
    assert dns in found["lifelines"]

    printed = bed.gateway.run(*FOGWARD, "doctor", *state).stdout
    assert LAN in printed and ROUTER in printed and "No check failed" in printed
    assert not [each for each in ("fe80:", "169.254", "224.0.0.0", "accounting") if each in printed]

    powerless = run(bed, "doctor", *state, before=POWERLESS, code=1)
    assert failures(powerless).keys() == {"firewall", "conntrack"}
    assert run(bed, "doctor", *state, "--set", "conntrack=false", before=POWERLESS)["ok"]

    (tmp_path / "file").touch()
    wrong = "--state-dir", tmp_path / "file", "--keys", tmp_path, "--set", f"http_listen={SERVER}:1"
    assert {"state", "keys", "ports"} <= failures(run(bed, "doctor", *wrong, code=1)).keys()


@pytest.mark.programs("mosquitto")
def test_the_doctor_tries_the_broker_and_leaves_the_agents_session_alone(bed, tmp_path):
    keys, foreign = tmp_path / "keys", tmp_path / "foreign"
    create_fleet(keys, 1)
    create_fleet(foreign, 1)
    home = keys / "broker"
    (tmp_path / "mosquitto.conf").write_text(
        f"user {getpass.getuser()}\nallow_anonymous true\nlistener 1883\nlistener 8883\n"
        f"cafile {home}/ca.pem\ncertfile {home}/cert.pem\nkeyfile {home}/key.pem\n"
        "require_certificate true\nuse_identity_as_username true\nuse_username_as_clientid true\n"
        f"listener 8884\ncafile {foreign}/broker/ca.pem\nrequire_certificate true\n"
        f"certfile {home}/cert.pem\nkeyfile {home}/key.pem\n"
    )
    bed.gateway.start("mosquitto", "-c", tmp_path / "mosquitto.conf")
    secure = "mqtts://localhost"
    agent = GatewayAgent(bed, tmp_path / "state", keys=keys / "node-1", broker=secure).start()
    eventually(lambda: "connected to" in agent.log)
    agent.command("allow", DEVICE, "--note", "printer")

    found = agent.command("doctor")
    allowed = {"network": f"{DEVICE}/32", "reason": "on the allowlist: printer"}
    assert allowed in found["never_blocked"]
    assert "no link" not in agent.log

    def doctor(url, folder=keys, code=1):
        settings = "--state-dir", agent.state_dir, "--keys", folder / "node-1", "--broker", url
        return failures(run(bed, "doctor", *settings, code=code))

    assert doctor("mqtt://localhost", code=0) == {}
    assert "refused" in doctor("mqtt://localhost:1884")["broker"]
    assert "no link" in doctor(f"{secure}:8884")["broker"]  # it is our key that is refused
    assert "verify failed" in doctor(secure, foreign)["broker"]
