"""Real agents with a taken port, damaged keys, a crashing part, and idle clients."""

import asyncio
import json
import resource
import shutil
import socket
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Teacher, ask, fogward_with, prose, run, scan
from tests.command import fogward
from tests.waiting import free_port, in_event_loop, until


async def problems(agent):
    return {each["part"]: each["text"] for each in (await ask(agent, "status"))["problems"]}


@in_event_loop
async def test_taken_ports_cost_only_themselves_and_are_opened_once_free(start_agent, keys):
    http, gossip, netflow, decoy, other = (free_port() for _ in range(5))
    with ExitStack() as taken:
        for port in (http, gossip, decoy):
            taken.enter_context(socket.create_server(("127.0.0.1", port)))
        taken.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", netflow))
        agent = start_agent(
            keys=keys / "node-1",
            http_listen=f"127.0.0.1:{http}",
            gossip_listen=f"127.0.0.1:{gossip}",
            netflow_listen=f"127.0.0.1:{netflow}",
            netflow_exporters="127.0.0.1",
            decoy_ports=f"{decoy},{other}",
            decoy_interfaces="lo",
        )
        agent.port = http
        await until(lambda: " mode\n" in agent.log)
        parts = {"http_listen", "gossip_listen", "netflow_listen", f"decoy port {decoy}"}
        assert (await problems(agent)).keys() == parts
        assert f"Problem http_listen: cannot listen on 127.0.0.1:{http}" in prose(
            await run(agent, "status")
        )
        doctor = fogward(
            "doctor", "--state-dir", agent.state_dir, "--set", "conntrack=false", "--json"
        )
        found = [each for each in json.loads(doctor.stdout)["checks"] if each["check"] == "problem"]
        assert (doctor.returncode, len(found)) == (1, 4)
        assert agent.log.count("ERROR problem: ") == 4
        assert f"decoy ports {other} on lo" in agent.log
    await agent.ready()
    await until(lambda: agent.metric("problems") == 0)
    remote = "--node", f"node-1@127.0.0.1:{gossip}", "--keys", keys / "operator"
    assert (await ask(agent, "status", *remote))["problems"] == []
    assert await agent.stop() == 0


@in_event_loop
async def test_with_a_damaged_list_a_node_shares_nothing_and_guards(start_agent, keys, tmp_path):
    own, gossip = shutil.copytree(keys / "node-1", tmp_path / "own"), free_port()
    (own / "crl.pem").write_text("")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = start_agent(keys=own, gossip_listen=f"127.0.0.1:{gossip}", broker=broker.url)
        await agent.ready()
        await teacher.teach(agent, scan(0, 300))
        assert agent.metrics("sanctions_active") == {"sanctions_active{action=block}": 1}
        assert "crl.pem" in (await problems(agent))["keys"]
        assert (agent.metric("problems"), agent.metrics("summaries")) == (1, {})
        with socket.socket() as caller:
            assert caller.connect_ex(("127.0.0.1", gossip))


@in_event_loop
async def test_a_part_that_crashes_is_restarted_while_the_agent_guards(start_agent):
    crash_twice = """
import fogward_agent.runtime.problems as problems
from fogward_agent.learning.trainer import BackgroundTrainer
problems.RECOVERY_SECONDS, work, crashes = 0.1, BackgroundTrainer._work, [1, 1]
async def crashing(self):
    await (1 / 0 if crashes and crashes.pop() else work(self))
BackgroundTrainer._work = crashing"""
    agent = await start_agent(command=fogward_with(crash_twice)).ready()
    await run(agent, "block", "203.0.113.7")
    await until(lambda: "the problem with training is over" in agent.log)
    assert "problem: training crashed and is being restarted: ZeroDivisionError" in agent.log
    assert agent.log.count("Traceback") == 1
    assert await agent.stop() == 0


@in_event_loop
async def test_no_number_of_idle_clients_keeps_the_agent_from_answering(start_agent, keys):
    gossip, (soft, hard) = free_port(), resource.getrlimit(resource.RLIMIT_NOFILE)
    agent = await start_agent(keys=keys / "node-1", gossip_listen=f"127.0.0.1:{gossip}").ready()
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))  # as under systemd

    def count(what):
        return len(list(Path(f"/proc/{agent.process.pid}/{what}").iterdir()))

    with ExitStack() as clients:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
        clients.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for number in range(1100):
            clients.enter_context(socket.create_connection(("127.0.0.1", gossip)))
            slow = clients.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            slow.sendall(b"GET /healthz HTTP/1.1\r\nHost: " * (number % 2))
            local = clients.enter_context(socket.socket(socket.AF_UNIX))
            local.connect(bytes(agent.state_dir / "control.sock"))
            if number % 100 == 0:
                assert [agent.get(each)[0] for each in ("/healthz", "/readyz", "/metrics")] == [
                    200
                ] * 3
                assert count("fd") < 800 and count("task") < 100
        assert await problems(agent) == {}
    assert "Traceback" not in agent.log


@in_event_loop
async def test_bad_requests_are_dropped_and_metrics_come_as_asked_for(start_agent):
    agent = await start_agent().ready()
    for junk in (b"\r\n\r\n", b"\xff" * 40_000, b"GET /metrics\n" + b"a: b\n" * 500 + b"\n"):
        with socket.create_connection(("127.0.0.1", agent.port)) as client:
            await asyncio.to_thread(client.sendall, junk)
    connection = HTTPConnection("127.0.0.1", agent.port)
    wanted = {"Accept": "application/openmetrics-text; version=1.0.0", "Accept-Encoding": "gzip"}
    connection.request("GET", "/metrics", headers=wanted)
    with connection.getresponse() as response:
        assert response.getheader("Content-Encoding") == "gzip"
        assert "openmetrics" in response.getheader("Content-Type")
    assert agent.metric("problems") == 0 and "Traceback" not in agent.log
