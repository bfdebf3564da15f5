"""docker-compose.yml, seen through the Docker SDK."""

import io
import json
import os
import subprocess
import tarfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import docker

ROOT = Path(__file__).parents[2]
PROJECT, IMAGE = "fogward-test", "fogward:compose"
NODES = [f"node-{number}" for number in range(1, 9)]
RUNNING = [*NODES, "generator", "console", "mosquitto", "prometheus"]  # Grafana has no stand-in
PATIENCE_SECONDS = 120
AT_DEFAULT = {  # whatever the shell or .env says
    "FOGWARD_DETECTOR": "",
    "AGGREGATOR_ADDRESS": "",
    "CONSOLE_PORT": "",
    "GENERATOR_FLAGS": "",
    "MOSQUITTO_PORT": "",
    "PROMETHEUS_PORT": "",
}


def eventually(condition, wanted):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {wanted}"
        time.sleep(0.5)


def compose(*arguments, **variables):
    command = ["docker", "compose", "-f", "docker-compose.yml", "-p", PROJECT, *arguments]
    subprocess.run(command, cwd=ROOT, env=os.environ | AT_DEFAULT | variables, check=True)


def compose_with_aggregator(*arguments):
    command = "docker", "compose", "--env-file", "deploy/aggregator.env", "-p"
    subprocess.run([*command, PROJECT, *arguments], cwd=ROOT, check=True)


def up():
    compose("up", "--wait", *RUNNING)


def http_get(host, port, path):
    connection = HTTPConnection(host, port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()


def query(expression):
    """Through the published port, as an operator would."""
    reply = json.loads(
        http_get("127.0.0.1", 9090, f"/api/v1/query?{urlencode({'query': expression})}")
    )
    assert reply["status"] == "success", (expression, reply)
    return [(each["metric"], float(each["value"][1])) for each in reply["data"]["result"]]


class Fleet:
    def __init__(self):
        self.engine = docker.from_env(timeout=PATIENCE_SECONDS)

    @property
    def network(self):
        return self.engine.networks.get(f"{PROJECT}_default")

    def __getitem__(self, service):
        return self.engine.containers.get(f"{PROJECT}-{service}-1")

    def address(self, service):
        (network,) = self[service].attrs["NetworkSettings"]["Networks"].values()
        return network["IPAddress"]

    def run(self, service, *command):
        code, output = self[service].exec_run(command)
        assert code == 0, output
        return output.decode()

    def files(self, service, folder):
        """Works on a stopped container too."""
        chunks, _ = self[service].get_archive(folder)
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            return {
                member.name.partition("/")[2]: archive.extractfile(member).read()
                for member in archive
                if member.isfile()
            }

    def metrics(self, node):
        """Asked from inside, so that a node without a network answers too. Empty at its start."""
        fetch = "wget", "-q", "-Y", "off", "-O-", "http://127.0.0.1:9470/metrics"
        lines = self[node].exec_run(fetch).output.decode().replace('"', "").splitlines()
        samples = (line.split() for line in lines if line.startswith("fogward_"))
        return {name.removeprefix("fogward_"): float(value) for name, value in samples}

    def metric(self, node, sample):
        return self.metrics(node).get(sample, -1)

    def sees_rise(self, node, *samples):
        starts = {sample: max(self.metric(node, sample), 0) for sample in samples}
        for sample, start in starts.items():
            eventually(
                lambda sample=sample, start=start: self.metric(node, sample) > start,
                f"{sample} to rise at {node}",
            )

    def health(self, service):
        return self[service].attrs["State"]["Health"]["Status"]
