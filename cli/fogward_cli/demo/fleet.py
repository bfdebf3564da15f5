"""Runs agent processes on loopback, with temporary keys and state."""

import asyncio
import os
import random
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from fogward_agent.config.settings import ENV_PREFIX
from fogward_cli.demo.settings import DemoSettings, SharingMode
from fogward_core.errors import InputError
from fogward_proto.mqtt.broker import Broker
from fogward_proto.pki.authority import create_fleet
from fogward_proto.runtime.tasks import background

LOOPBACK = "127.0.0.1"
PORTS = range(10_000, 32_000)  # a port that the kernel hands out may go to a connection meanwhile
STOP_TIMEOUT = 10.0
AGGREGATOR = "aggregator"


@dataclass(frozen=True, slots=True)
class DemoAgentCounters:
    """The figures from an agent's metrics page that the demo shows."""

    exchanges: int = 0
    origins: int = 0
    labels_learned: int = 0
    contributed: int = 0
    received: int = 0


@dataclass
class DemoAgent:
    """One agent of the demo: its name, its ports, and its latest counters."""

    name: str
    http_port: int
    gossip_port: int
    state_dir: Path = Path()
    counters: DemoAgentCounters = DemoAgentCounters()

    def read_counters(self) -> None:
        """Fetches the metrics page. An agent that is still starting keeps its last reading."""
        connection = HTTPConnection(LOOPBACK, self.http_port, timeout=5)
        try:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        except (OSError, HTTPException):
            return
        finally:
            connection.close()
        values = Counter[tuple[str, str | None]]()
        for family in text_string_to_metric_families(page):
            for sample in family.samples:
                values[sample.name, sample.labels.get("outcome")] += int(sample.value)
        self.counters = DemoAgentCounters(
            values["fogward_gossip_exchanges_total", "ok"],
            values["fogward_origins_held", None],
            values["fogward_labels_total", "learned"],
            values["fogward_aggregator_rounds_total", "contributed"],
            values["fogward_aggregator_rounds_total", "received"],
        )


@asynccontextmanager
async def run_fleet(
    names: list[str], broker: Broker, settings: DemoSettings, sharing: SharingMode
) -> AsyncIterator[list[DemoAgent]]:
    """Starts the agents, and an aggregator if one is wanted, and stops them when the block ends."""
    ports = free_ports()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fogward-demo-")))
        agents = [DemoAgent(name, next(ports), next(ports), folder / name) for name in names]
        peers = ",".join(f"{agent.name}@{LOOPBACK}:{agent.gossip_port}" for agent in agents)
        create_fleet(folder / "keys", names, aggregators=[AGGREGATOR])
        processes: list[asyncio.subprocess.Process] = []
        stack.push_async_callback(_stop, processes)
        logs: list[Path] = []

        async def start(name: str, command: list[str], variables: dict[str, str]) -> None:
            logs.append(folder / f"{name}.log")
            processes.append(await _start(command, variables, logs[-1]))

        shared = settings.agents
        if sharing == "aggregator":
            listen = f"{LOOPBACK}:{next(ports)}"
            flags = [
                *(f"--keys={folder / 'keys' / AGGREGATOR}", f"--state-dir={folder / AGGREGATOR}"),
                *(f"--listen={listen}", f"--http-listen={LOOPBACK}:{next(ports)}"),
            ]
            await start(AGGREGATOR, ["aggregator", *flags, *settings.aggregator_flags], {})
            shared = shared | {"aggregator": f"{AGGREGATOR}@{listen}"}
        for number, agent in enumerate(agents):
            own = shared | {
                "keys": str(folder / "keys" / agent.name),
                "state_dir": str(agent.state_dir),
                "broker": broker.url,
                "http_listen": f"{LOOPBACK}:{agent.http_port}",
                "seed": str(settings.seed + number),
            }
            if sharing == "gossip":
                own["peers"], own["gossip_listen"] = peers, f"{LOOPBACK}:{agent.gossip_port}"
            await start(agent.name, ["agent"], own)
        await stack.enter_async_context(background(*map(_fail_on_exit, processes, logs)))
        yield agents


def free_ports() -> Iterator[int]:
    for port in random.sample(PORTS, len(PORTS)):
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            continue
        yield port


async def _start(
    command: list[str], settings: dict[str, str], log: Path
) -> asyncio.subprocess.Process:
    """Starts a command that stops when its standard input closes, so kill -9 leaves none behind."""
    inherited = {key: value for key, value in os.environ.items() if not _is_setting(key)}
    with log.open("wb") as output:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "fogward_cli", *command, "--stop-with-stdin"),
            env=inherited | {f"FOGWARD_{key.upper()}": value for key, value in settings.items()},
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches only the demo, which stops them in order
        )


def _is_setting(variable: str) -> bool:
    return variable.upper().startswith(ENV_PREFIX)


async def _fail_on_exit(process: asyncio.subprocess.Process, log: Path) -> None:
    code = await process.wait()
    said = await asyncio.to_thread(log.read_text, errors="replace")
    raise InputError(f"{log.stem} stopped with code {code}. Its log ends:\n{said[-2000:]}")


async def _stop(processes: list[asyncio.subprocess.Process]) -> None:
    async def stop(process: asyncio.subprocess.Process) -> None:
        if process.stdin:
            process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), STOP_TIMEOUT)
        except TimeoutError:
            process.kill()
            await process.wait()

    await asyncio.gather(*map(stop, processes))
