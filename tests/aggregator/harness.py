"""Real aggregator processes, and the real client around learners whose updates are known."""

import asyncio
import json
import subprocess

import numpy as np

from fogward_aggregator.metrics import AggregatorMetrics
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.models.priors import read_prior
from fogward_proto.fedavg.client import AggregatorClient
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.names import Endpoint
from tests.agent.harness import Agent
from tests.command import FOGWARD, fogward
from tests.waiting import free_port

SVM = FedAvgRounds("svm", DIMENSION, read_prior("starter"))
STEP = 2**-10  # so short that one round settles the model, and there is no second


class Server(Agent):
    def __init__(self, keys, name, flags):
        super().__init__(keys.parent, name)
        self.keys, self.flags = keys, flags
        self.endpoint = Endpoint("127.0.0.1", free_port())
        self.address = f"{name}@{self.endpoint}"

    def start(self):
        command = [
            *(*FOGWARD, "aggregator", "--stop-with-stdin", "--interval", "0.05"),
            *("--keys", self.keys / self.name, "--state-dir", self.state_dir),
            *("--listen", self.endpoint, "--http-listen", f"127.0.0.1:{self.port}", *self.flags),
        ]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stderr=log)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    async def order(self, verb, *arguments, key="operator"):
        command = "aggregator", verb, self.address, *arguments, "--keys", self.keys / key
        return await asyncio.to_thread(fogward, *command)

    async def status(self):
        return json.loads((await self.order("status", "--json")).stdout)


class FixedStepMember:
    """Moves the first parameter by `steps` STEPs in every round. With none it has no labels."""

    basis, starter, radius = SVM.basis, SVM.starter, SVM.model.radius

    def __init__(self, server, name, steps=None, samples=10, masked_only=False, keys=None):
        self.steps, self.samples, self.labels = steps, samples, 0
        self.model, self.era, self.warnings, self.proximal = None, None, [], None
        self.thawed = asyncio.Event()
        self.thawed.set()
        state_dir = server.keys.parent / f"{name}-state"
        state_dir.mkdir(exist_ok=True)
        self.keyring = Keyring((keys or server.keys) / name, state_dir)
        self.client = AggregatorClient(
            self,
            self.keyring,
            (server.name, server.endpoint),
            AggregatorMetrics(name, "svm").parent_rounds,
            lambda _, text: self.warnings.append(str(text)),
            masked_only,
        )

    @property
    def moved(self):
        """In STEPs from the starter."""
        if self.model:
            assert np.allclose(self.model.parameters[1:], self.starter[1:], rtol=0, atol=1e-6)
            return round(float(self.model.parameters[0] - self.starter[0]) / STEP, 2)
        return None

    def news(self):
        return self.labels

    def take(self, model, era):
        self.model, self.era = model, era

    async def contribute(self, base, seconds, proximal):
        self.proximal = proximal
        await self.thawed.wait()
        if self.steps is None:
            return None
        parameters = base.copy()
        parameters[0] += self.steps * STEP
        return Contribution(parameters, self.samples)

    def cut_off(self):
        self.model = None


def connected(*members):
    return [member.client.run() for member in members]
