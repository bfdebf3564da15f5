import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from benchmarks.demo_figures import unmet
from tests.agent.harness import fogward_with
from tests.command import FOGWARD, fogward


def demo(*arguments):
    result = fogward("demo", "--json", *arguments, timeout=300)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_default_demo_does_as_well_as_published():
    summary = demo("--duration", 45)
    assert unmet(summary) == []
    assert summary["nodes"] == 8 and summary["gossip_exchanges"] > 0
    assert summary["labels_learned"] == summary["labels_sent"]


def test_without_gossip_no_node_calls_another():
    summary = demo("--nodes", 2, "--duration", 2, "--no-gossip", "--label-share", 0)
    assert (summary["gossip_exchanges"], summary["labels_sent"]) == (0, 0)
    assert summary["flows_judged"] == summary["flows_sent"] > 0


@pytest.mark.parametrize("detector", ["threshold", "linucb", "hats", "fhats"])
def test_every_detector_runs(detector):
    summary = demo("--nodes", 2, "--duration", 3, "--detector", detector)
    assert summary["flows_judged"] == summary["flows_sent"] > 0
    assert (summary["gossip_exchanges"] > 0) == (detector == "fhats")


@pytest.mark.parametrize("detector", ["transformer", "hybrid"])
def test_a_shipped_network_finds_the_attacks_with_no_label(detector):
    summary = demo("--nodes", 1, "--duration", 2, "--detector", detector, "--label-share", 0)
    assert summary["flows_judged"] == summary["flows_sent"] > 0
    assert summary["auroc"] > 0.95


def test_a_real_capture_is_replayed_into_the_fleet(shared_data):
    capture = shared_data / "iot23/malware-34-1.conn.log.labeled.gz"
    summary = demo("--nodes", 2, "--capture", capture, "--speed", 50_000)
    assert summary["flows_judged"] == summary["flows_sent"] == 23_145
    assert (summary["unlabelled_hosts_sanctioned"], summary["auroc"]) == (["192.168.1.195"], None)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_running(how, tmp_path):
    command, environment = [*FOGWARD, "demo", "--nodes", "2"], {**os.environ, "TMPDIR": tmp_path}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("*/node-*/pooled.safetensors"))) < 2:
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.2)
        agents = psutil.Process(process.pid).children()
        process.send_signal(how)
        output = process.communicate(timeout=60)[0]
    _, alive = psutil.wait_procs(agents, timeout=20)
    assert len(agents) == 2
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    if how != signal.SIGKILL:
        assert process.returncode == 130
        assert "node-2" in output and "Flows judged" in output
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--detector", "magic"), ("--capture", "absent.log"), ("--duration", "nan"), ("--nodes", "0")],
)
def test_a_bad_option_is_named(flag, value):
    result = fogward("demo", flag, value)
    assert result.returncode == 2
    assert flag in result.stderr or value in result.stderr
    assert "Traceback" not in result.stderr


def test_only_the_demo_needs_its_extra():
    without_amqtt = fogward_with("import sys; sys.modules['amqtt'] = None")

    def run(*arguments):
        return subprocess.run(
            [*without_amqtt, *arguments], capture_output=True, text=True, timeout=60
        )

    refused = run("demo")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "`pip install '.[demo]'`" in refused.stderr and "Traceback" not in refused.stderr
    assert "demo" in run("--help").stdout  # which imports every command
    # Each of these has imported all that it needs by the time it reads its broker's address.
    for command in ("generator", "agent --set conntrack=false", "doctor --set conntrack=false"):
        result = run(*command.split(), "--broker", "nonsense")
        assert result.returncode == 2 and "URL is mqtt:" in result.stderr
