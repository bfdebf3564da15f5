import asyncio
import json
import os
import re
import signal
import subprocess

from fogward_cli.demo.fleet import DemoAgent
from tests.command import FOGWARD, fogward
from tests.waiting import until

FLAGS = "--json", "--label-share", "1", "--detector", "svm", "--aggregator"


def test_the_demo_runs_to_its_end_with_an_aggregator():
    result = fogward("demo", *FLAGS, "--nodes", 1, "--duration", 1)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["flows_judged"] == summary["flows_sent"] > 0
    assert summary["gossip_exchanges"] == 0 and "aggregator_updates" in summary


def test_the_demos_updates_are_averaged_and_the_model_reaches_every_node(tmp_path):
    def trained_models():
        indexes = tmp_path.glob("*/aggregator/*/index.json")
        return [m for each in indexes for m in json.loads(each.read_text())["kept"] if m["samples"]]

    def models_received(name):
        (log,) = tmp_path.glob(f"*/{name}.log")
        port = re.search(r"serving http://127.0.0.1:(\d+)", log.read_text())[1]
        agent = DemoAgent(name, int(port), 0)
        agent.read_counters()
        return agent.counters.received

    command = [*FOGWARD, "demo", *FLAGS, "--nodes", "2", "--duration", "600"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as demo:
        try:
            asyncio.run(until(trained_models))  # with a quorum of 2, both nodes are in it
            # Each gets the starter as it joins.
            asyncio.run(until(lambda: min(map(models_received, ["node-1", "node-2"])) > 1))
        finally:
            demo.send_signal(signal.SIGINT)
        summary = json.loads(demo.stdout.read())
    assert summary["aggregator_updates"] >= 2 and summary["gossip_exchanges"] == 0


def test_the_demo_refuses_an_aggregator_for_a_detector_that_is_not_averaged():
    result = fogward("demo", "--aggregator")
    assert result.returncode == 2 and "--detector svm or ddql" in result.stderr
