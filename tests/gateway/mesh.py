"""Agents in namespaces of their own on the test bed's LAN, with a broker on its gateway."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from fogward_agent.control.client import LocalAgent, ask
from fogward_proto.pki.authority import create_fleet, node_names
from tests.conftest import ROOT
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import GATEWAY, Host

PORT = 7470
PROGRAMS = ("mosquitto",)


class Mesh:
    """Each node knows only the first two addresses. The fleet has one key more than it uses."""

    def __init__(self, bed, stack, folder, size=8, interval=1):
        self.bed, self.keys, self.names = bed, folder / "keys", node_names(size)
        self.address = {name: f"192.168.77.{101 + n}" for n, name in enumerate(self.names)}
        self.hosts, self.agents = {}, {}
        create_fleet(self.keys, size + 1)
        (folder / "mosquitto.conf").write_text(
            "listener 1883\nallow_anonymous true\nset_tcp_nodelay true\n"
        )
        bed.gateway.start("mosquitto", "-c", folder / "mosquitto.conf", stderr=subprocess.DEVNULL)
        for name in self.names:
            host = self.hosts[name] = Host(f"{bed.gateway.namespace}-{name}", stack)
            bed.gateway.ip(
                f"link add {name} type veth peer name eth0 netns {host.namespace}",
                f"link set {name} master lan up",
            )
            host.ip(f"address add {self.address[name]}/24 dev eth0", "link set eth0 up")
            self.agents[name] = GatewayAgent(
                SimpleNamespace(gateway=host),
                folder / name,
                keys=self.keys / name,
                conntrack=False,
                broker=f"mqtt://{GATEWAY}",
                peers=",".join(f"{self.address[seed]}:{PORT}" for seed in self.names[:2]),
                gossip_interval=interval,
            ).launch()
        for agent in self.agents.values():
            eventually(lambda log=agent: "connected to" in log.log and " mode\n" in log.log, 120)

    def peers(self, name):
        answer = asyncio.run(
            ask(LocalAgent(self.agents[name].state_dir), "Peers", timeout_seconds=60)
        )
        return {each["name"]: each for each in answer["peers"]}

    def states(self, name):
        return {peer: each["state"] for peer, each in self.peers(name).items()}

    def await_acquaintance(self):
        for name in self.names:
            everyone = dict.fromkeys(set(self.names) - {name}, "alive")
            eventually(lambda: self.states(name) == everyone)  # noqa: B023

    def client(self, *arguments):
        """Runs a command of mesh_client.py on the LAN."""
        command = sys.executable, "-m", "tests.gateway.mesh_client", *arguments
        return json.loads(self.bed.gateway.run(*command, cwd=ROOT, timeout=120).stdout)

    def partition(self, side):
        others = ", ".join(self.address[name] for name in self.names if name not in side)
        return self._dropping(side, f"ip saddr {{ {others} }}")

    def loss(self, percent):
        """Of the packets between nodes, each way."""
        nodes = ", ".join(self.address.values())
        return self._dropping(
            self.names, f"ip saddr {{ {nodes} }} numgen random mod 100 < {percent}"
        )

    def dropped(self, name):
        listing = json.loads(self.hosts[name].run("nft", "-j", "list table ip fault").stdout)
        return listing["nftables"][-1]["rule"]["expr"][-2]["counter"]["packets"]

    @contextmanager
    def frozen(self, name):
        os.killpg(self.agents[name].process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.agents[name].process.pid, signal.SIGCONT)

    @contextmanager
    def _dropping(self, names, match):
        rule = f"type filter hook input priority 0; {match} counter drop"
        for name in names:
            self.hosts[name].run("nft", f"add table ip fault {{ chain input {{ {rule}; }}; }}")
        try:
            yield
        finally:
            for name in names:
                self.hosts[name].run("nft", "delete table ip fault")
