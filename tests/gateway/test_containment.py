"""Real attacks on real packets, with no labels and default settings."""

import json
import random
import signal
import subprocess
import time

import pytest
from safetensors.numpy import load

from tests.command import fogward
from tests.gateway.exporter import start_pmacctd
from tests.gateway.premises import ATTACKS, PROGRAMS, GatewayAgent, Premises, Telemetry, eventually
from tests.gateway.testbed import DEVICE, DEVICE_MAC, GATEWAY, NEIGHBOUR, SERVER, STRANGER, end

pytestmark = pytest.mark.programs(*PROGRAMS)


@pytest.fixture
def premises(bed, tmp_path):
    return Premises(bed, tmp_path)


def dropped(agent):
    return sum(each["packets_dropped"] or 0 for each in agent.command("sanctions")["sanctions"])


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_is_contained_while_everything_else_works(bed, premises, tmp_path, attack):
    agent = GatewayAgent(bed, tmp_path / "state", mode="enforce").start()
    telemetry, download = Telemetry(bed, tmp_path), premises.download(seconds=6)
    premises.attack(attack)
    eventually(lambda: agent.sanctioned)
    eventually(lambda: dropped(agent))
    eventually(lambda: premises.share_let_through() < 0.1, seconds=10)  # a sweep's second port
    assert premises.look_up(bed.device) == GATEWAY
    premises.publish(bed.device)

    assert json.loads(download.communicate(timeout=60)[0])["end"]["sum_received"]["bytes"] > 10**7
    sent, heard = telemetry.finish()
    assert heard == sent
    assert agent.sanctioned == {DEVICE}
    assert len(agent.events) <= 3  # an alert, a narrow block and a whole one; not one for each flow


def test_in_observe_mode_no_packet_is_dropped(bed, premises, tmp_path):
    agent = GatewayAgent(bed, tmp_path / "state").start()
    bed.device.run(*f"hping3 -q -n -S -p 81 -i u1000 -c 1000 {SERVER}".split())
    eventually(lambda: "block" in [event.get("action") for event in agent.events])
    result = bed.device.run(*f"ping -q -i 0.002 -c 300 {SERVER}".split())
    assert " 0% packet loss" in result.stdout
    assert {event["mode"] for event in agent.events} == {"observe"}
    assert "drop" not in bed.gateway.run("nft", "list", "ruleset").stdout


def test_a_flood_from_outside_never_sanctions_its_target(bed, tmp_path):
    agent = GatewayAgent(bed, tmp_path / "state", mode="enforce").start()
    for kind in ("-S", "--udp"):
        flood = f"hping3 -q -n {kind} -a {STRANGER} -p 23 -i u1000 -c 1000 {NEIGHBOUR}"
        bed.server.run(*flood.split(), check=False)
    eventually(lambda: agent.sanctioned)
    assert {(event["host"], event["seconds"]) for event in agent.events} == {(STRANGER, 60)}


@pytest.mark.programs("pmacctd", "tcpdump")
@pytest.mark.parametrize("attack", ATTACKS)
def test_conntrack_ipfix_and_pcap_sanction_the_same_hosts(bed, premises, tmp_path, attack):
    by_conntrack = GatewayAgent(bed, tmp_path / "conntrack").start()
    by_ipfix = GatewayAgent(
        bed,
        tmp_path / "ipfix",
        netflow_listen="127.0.0.1:4739",
        netflow_exporters="127.0.0.1",
        http_listen="127.0.0.1:9471",
    ).start()
    start_pmacctd(bed.gateway, "lan", "127.0.0.1:4739", tmp_path)
    capture = tmp_path / "lan.pcap"
    tcpdump = f"tcpdump -Z root -i lan -s 96 -B 32768 -w {capture}"
    recorder = bed.gateway.start(*tcpdump.split(), stderr=subprocess.PIPE, text=True)
    assert "listening" in recorder.stderr.readline()

    download, attacker = premises.download(seconds=4), premises.attack(attack)
    eventually(lambda: by_conntrack.sanctioned and by_ipfix.sanctioned)
    download.communicate(timeout=60)
    end(attacker)
    time.sleep(3)  # the exporter's last records, which could only add a host
    end(recorder, signal.SIGINT)

    replayed = json.loads(fogward("replay", capture, "--protected", GATEWAY, "--json").stdout)
    by_pcap = {each["host"] for each in replayed["sanctions"]}
    assert by_conntrack.sanctioned == by_ipfix.sanctioned == by_pcap == {DEVICE}


def test_after_kill_9_at_any_moment_the_agent_restarts_whole(bed, premises, tmp_path):
    agent = GatewayAgent(bed, tmp_path / "state", mode="enforce", save_interval=0.05).start()
    premises.attack("port scan")
    eventually(lambda: agent.sanctioned)
    agent.command("allow", "192.0.2.0/24")
    agent.command("block", STRANGER)
    model = agent.state_dir / "pooled.safetensors"
    learned = eventually(lambda: model.exists() and model.read_bytes())

    moments = random.Random(0)
    for attempt in range(6):
        agent.stop(signal.SIGKILL)
        agent.start() if attempt % 2 else agent.launch()
        time.sleep(moments.uniform(0, 0.7))
    agent.stop(signal.SIGKILL)
    assert premises.share_let_through(seconds=1) < 0.1
    agent.start()

    standing = {(each["host"], each["mac"]) for each in agent.command("sanctions")["sanctions"]}
    assert standing == {(DEVICE, DEVICE_MAC), (STRANGER, None)}
    assert [each["network"] for each in agent.command("allow")["allowed"]] == ["192.0.2.0/24"]
    assert load(model.read_bytes())["sums"].tolist() == load(learned)["sums"].tolist()
    assert premises.share_let_through(seconds=1) < 0.1
