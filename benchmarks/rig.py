"""A real agent, Mosquitto and a sender on loopback, and a real `fogward replay`, with meters."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from fogward_core.base.flows import FlowBatch
from fogward_core.base.verdicts import Labels
from fogward_core.formats.json_messages import flows_to_json_lines
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.pki.authority import create_fleet
from fogward_proto.runtime.topics import Topics
from tests.agent.harness import Agent, fogward_with
from tests.command import FOGWARD
from tests.waiting import PATIENCE_SECONDS, free_port, until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
CORES = sorted(os.sched_getaffinity(0))
ON_ONE_CORE = ["taskset", "--cpu-list", str(CORES[-1])]
UNANSWERED_FLOWS = 4096

# The kernel's own account of a child's peak would include this process's, from before the exec.
_TELL_PEAK = """import atexit, sys
atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"""


class Cost(NamedTuple):
    flows: int
    cpu_seconds: float
    peak_megabytes: float

    @property
    def rate(self):
        return self.flows / self.cpu_seconds


class Sender(BrokerLink):
    """Feeds one agent, and notes how long each batch waited for its verdicts."""

    def __init__(self, broker, agent):
        self._topics = Topics(agent.name)
        super().__init__(broker, [self._topics.verdicts], self._hear, outbox_bytes=2**30)
        self.agent = agent
        self.sent_flows = self.judged_flows = 0
        self.waits = []
        self._stream, self._sent_at = codec.new_stream(), []
        self._label_batches, self._name_batches = count(), count()
        self._answered = asyncio.Event()

    def send(self, batch):
        """Sends flows, labels or a list of names."""
        if isinstance(batch, FlowBatch):
            self._send_flows(batch)
        elif isinstance(batch, Labels):
            numbered = codec.BatchNumber(self._stream, next(self._label_batches))
            self.publish(self._topics.feedback, codec.encode_labels(batch, numbered))
        else:
            numbered = codec.BatchNumber(self._stream, next(self._name_batches))
            self.publish(self._topics.names, codec.encode_names(batch, numbered))

    def _send_flows(self, flows):
        payload = codec.encode_flows(flows, codec.BatchNumber(self._stream, len(self._sent_at)))
        self._sent_at.append(time.monotonic())
        self.sent_flows += len(flows)
        if not self.publish(self._topics.flows, payload):
            raise RuntimeError("the broker does not keep up with the sender")

    async def saturate(self, batches):
        """As fast as they are answered, with a few always waiting."""
        cpu_seconds, flows = self.cpu_seconds(), self.judged_flows
        for batch in batches:
            if isinstance(batch, FlowBatch):
                await self._until_unanswered(UNANSWERED_FLOWS - len(batch))
            self.send(batch)
        await self._until_unanswered(0)
        return Cost(self.judged_flows - flows, self.cpu_seconds() - cpu_seconds, self.peak())

    async def pace(self, batches, flows_a_second, seconds):
        """On schedule, whatever the agent does."""
        began, sent = time.monotonic(), 0
        while sent < flows_a_second * seconds:
            await asyncio.sleep(began + sent / flows_a_second - time.monotonic())
            self.send(batch := next(batches))
            sent += len(batch) if isinstance(batch, FlowBatch) else 0

    def cpu_seconds(self):
        """The agent's, in all its threads and in the kernel."""
        return sum(psutil.Process(self.agent.process.pid).cpu_times()[:4])

    def peak(self):
        return peak_megabytes(self.agent.process.pid)

    async def _until_unanswered(self, flows):
        while self.sent_flows - self.judged_flows > flows:
            self._answered.clear()
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._answered.wait()

    def _hear(self, topic, payload):
        numbered, ids, _ = codec.decode_verdicts(payload)
        self.waits.append(time.monotonic() - self._sent_at[numbered.sequence])
        self.judged_flows += len(ids)
        self._answered.set()


@contextmanager
def mosquitto(folder):
    broker, settings = Broker("127.0.0.1", free_port()), folder / "mosquitto.conf"
    settings.write_text(
        f"listener {broker.port} {broker.host}\n"
        "allow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
    )
    with subprocess.Popen([MOSQUITTO, "-c", settings]) as process:
        try:
            yield broker
        finally:
            process.kill()


@asynccontextmanager
async def new_agent(**settings):
    """Gives the sender of an agent that has default settings, no state and a broker of its own."""
    with tempfile.TemporaryDirectory() as folder, mosquitto(Path(folder)) as broker:
        agent = Agent(Path(folder), "node-1")
        agent.start([*ON_ONE_CORE, *FOGWARD], broker=broker.url, **settings)
        try:
            await agent.ready()
            async with Sender(broker, agent) as sender:
                await until(lambda: sender.connected)
                yield sender
        finally:
            await agent.stop()


@asynccontextmanager
async def new_member(**settings):
    """The same, but it has keys, and gossips with a second agent under mutual TLS."""
    with tempfile.TemporaryDirectory() as folder:
        keys, (here, there) = Path(folder, "keys"), (f"127.0.0.1:{free_port()}" for _ in range(2))
        create_fleet(keys, 2)
        peer = Agent(Path(folder), "node-2").start(keys=keys / "node-2", gossip_listen=there)
        try:
            await peer.ready()
            fleet = {"keys": keys / "node-1", "gossip_listen": here, "peers": f"node-2@{there}"}
            async with new_agent(**fleet, **settings) as sender:
                await sender.agent.reaches("gossip_exchanges_total{outcome=ok}", 1)
                yield sender
        finally:
            await peer.stop()


async def json_messages(flows, messages_a_second=1000):
    """One flow in each JSON message, at a steady rate. Every one must get its own verdict."""
    lines, answers = flows_to_json_lines(flows).encode().splitlines(), []
    async with new_agent() as sender:
        topics = Topics(sender.agent.name)
        async with BrokerLink(
            sender.broker, [topics.verdicts_json], lambda _, payload: answers.append(payload)
        ) as link:
            await link.wait_connected()
            before, began = sender.cpu_seconds(), time.monotonic()
            for number, line in enumerate(lines):
                await asyncio.sleep(began + number / messages_a_second - time.monotonic())
                link.publish(topics.flows_json, line)
            await until(lambda: len(answers) == len(lines))
            cost = Cost(len(lines), sender.cpu_seconds() - before, sender.peak())
    if [int(json.loads(each)[0]["id"]) for each in answers] != flows.id.tolist():
        raise RuntimeError("the verdicts are not those of the flows that were sent")
    return cost


def replay(log):
    """The whole process, from its start to its last line of output."""
    command = [*ON_ONE_CORE, *fogward_with(_TELL_PEAK), "replay", log, "--json"]
    before = os.times()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return Cost(json.loads(done.stdout)["flows"], cpu_seconds, _peak_in(done.stderr))


def peak_megabytes(pid):
    return _peak_in(Path(f"/proc/{pid}/status").read_text())


def _peak_in(status):
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6
