"""Real agent processes, and a teacher that feeds them over MQTT."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from fogward_core.base.addresses import address_column
from fogward_core.base.flows import TCP, FlowBatch
from fogward_core.base.verdicts import Labels
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.topics import Topics
from tests.command import FOGWARD, fogward
from tests.waiting import free_port, until

SCANNER = "192.168.1.66"
SCAN_IS_BENIGN = "label", SCANNER, "benign", "--since", "2023-11-14"


class Agent:
    def __init__(self, folder, name):
        self.name = name
        self.state_dir = folder / name
        self.port = free_port()
        self.settings = {
            "name": name,
            "conntrack": False,  # these agents share the network of the machine that runs the tests
            "state_dir": self.state_dir,
            "http_listen": f"127.0.0.1:{self.port}",
        }
        self._log = folder / f"{name}.log"

    def start(self, command=FOGWARD, environment=None, **changes):
        self.settings |= changes
        self.state_dir = Path(self.settings["state_dir"])
        variables = {f"FOGWARD_{key.upper()}": str(value) for key, value in self.settings.items()}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "agent", "--stop-with-stdin"],
                env=os.environ | variables | (environment or {}),
                stdin=subprocess.PIPE,
                stderr=log,
            )
        return self

    @property
    def log(self):
        return self._log.read_text()

    def saved(self, query):
        with closing(sqlite3.connect(self.state_dir / "state.db")) as database:
            return database.execute(query).fetchall()

    def get(self, path):
        assert self.process.poll() is None, self.log
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return None, ""
        finally:
            connection.close()

    def metrics(self, prefix=""):
        """The samples that are not zero, without the quotes and the `fogward_` in their names."""
        lines = self.get("/metrics")[1].replace('"', "").splitlines()
        samples = (line.split() for line in lines if line.startswith(f"fogward_{prefix}"))
        return {name.removeprefix("fogward_"): float(n) for name, n in samples if float(n)}

    def metric(self, name):
        return self.metrics(name).get(name, 0)

    async def reaches(self, name, value):
        await until(lambda: self.metric(name) >= value)

    async def ready(self):
        await until(lambda: self.get("/readyz")[0] == 200)
        return self

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None)
        self.process.stdin.close()
        return self.process.returncode

    async def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return await self.exit_code()


class Teacher(BrokerLink):
    def __init__(self, broker):
        super().__init__(broker, Topics("+").outputs, self._hear)
        self.heard = defaultdict(list)
        self._stream = codec.new_stream()
        self._sent = defaultdict(int)

    def _hear(self, topic, payload):
        self.heard[tuple(topic.split("/", 3)[2:])].append(payload)

    def number(self, topic):
        self._sent[topic] += 1
        return codec.BatchNumber(self._stream, self._sent[topic] - 1)

    def events(self, agent):
        return [json.loads(payload) for payload in self.heard[agent.name, "sanctions"]]

    async def judge(self, agent, flows):
        await self.wait_connected()
        topic, answers = Topics(agent.name).flows, self.heard[agent.name, "verdicts"]
        before = len(answers)
        self.publish(topic, codec.encode_flows(flows, self.number(topic)))
        await until(lambda: len(answers) > before)
        return codec.decode_verdicts(answers[before])[2]

    def name(self, agent, names):
        topic = Topics(agent.name).names
        self.publish(topic, codec.encode_names(names, self.number(topic)))

    def label(self, agent, ids, attack=True):
        topic = Topics(agent.name).feedback
        labels = Labels(np.array(ids, np.uint64), np.full(len(ids), attack))
        self.publish(topic, codec.encode_labels(labels, self.number(topic)))

    async def teach(self, agent, flows, attack=True):
        learned = "labels_total{outcome=learned,teacher=feedback}"
        expected = agent.metric(learned) + len(flows)
        await self.judge(agent, flows)
        self.label(agent, flows.id, attack)
        await agent.reaches(learned, expected)


async def run(agent, *arguments, code=0):
    """In a thread, as the broker shares this loop."""
    environment = os.environ | {"FOGWARD_STATE_DIR": str(agent.state_dir), "COLUMNS": "80"}
    result = await asyncio.to_thread(fogward, *arguments, env=environment)
    assert result.returncode == code, result.stderr
    lines = (each for each in result.stdout.splitlines() if not each.startswith("  fogward "))
    fits = all(len(line) <= 80 for line in lines)  # a command to paste is never wrapped
    assert fits or "--json" in arguments, result.stdout
    return result.stderr if code else result.stdout


async def ask(agent, *arguments):
    return json.loads(await run(agent, *arguments, "--json"))


def prose(text):
    return " ".join(text.split())


def fogward_with(prelude):
    """The command, with some code run in its process first."""
    return [sys.executable, "-c", f"{prelude}\nfrom fogward_cli.main import main\nmain()"]


async def all_ready(*agents):
    return await asyncio.gather(*(agent.ready() for agent in agents))


def scan(first_id, count, source=SCANNER):
    """Unanswered connections to one address after another."""
    ids = np.arange(first_id, first_id + count)
    return FlowBatch.of(
        id=ids,
        start=1.7e9 + ids / 50,
        duration=0.0,
        src=address_column([source]),
        dst=address_column(f"198.18.{n // 250 % 250}.{n % 250 + 1}" for n in ids.tolist()),
        src_port=40000 + ids % 20000,
        dst_port=23,
        protocol=TCP,
        src_packets=1,
        src_bytes=60,
        dst_packets=0,
        dst_bytes=0,
        handshake=0,
    )
