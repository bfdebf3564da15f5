import resource
import signal

import pytest

from fogward_core.base.verdicts import Action
from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import SCANNER, Teacher, fogward_with, scan
from tests.waiting import in_event_loop, until

BLOCKED = {"sanctions_active{action=block}": 1}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@in_event_loop
async def test_the_model_and_sanctions_outlast_a_restart(start_agent, keys, ending):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        # With no prior, `fhats` knows only what it was taught.
        agent = start_agent(
            broker=broker.url, keys=keys / "node-1", detector="fhats", gossip_interval=0.1
        )
        await agent.ready()
        for lesson in range(3):
            await teacher.teach(agent, scan(300 * lesson, 300))
            await agent.reaches("summaries_total{outcome=released}", lesson + 1)
        await teacher.judge(agent, scan(900, 300))
        assert agent.metrics("sanctions_active") == BLOCKED
        if ending == signal.SIGKILL:
            await until(lambda: agent.saved("SELECT 1 FROM offenders WHERE action = 'block'"))
        assert await agent.stop(ending) == (0 if ending == signal.SIGTERM else -ending)
        await until(lambda: teacher.heard["node-1", "status"][-1] == b"offline")
        announced = teacher.events(agent)

        await agent.start().ready()
        assert agent.metrics("sanctions") == BLOCKED
        assert agent.metric("origins_held") == 1
        verdicts = await teacher.judge(agent, scan(1200, 300))
        assert (verdicts.action[100:] == Action.BLOCK).mean() > 0.95
        assert teacher.events(agent) == announced

    assert agent.saved("SELECT host FROM offenders") == [(SCANNER,)]
    assert agent.saved("SELECT count(*) FROM examples") == [(900,)]
    assert agent.state_dir.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in agent.state_dir.iterdir()} == {0o600}


@in_event_loop
async def test_a_full_disk_stops_neither_protection_nor_a_later_save(start_agent, keys):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, keys=keys / "node-1").ready()
        limits = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        await teacher.teach(agent, scan(0, 300))
        await agent.reaches("store_errors_total", 1)
        await teacher.judge(agent, scan(300, 300))
        assert agent.metrics("sanctions_active") == BLOCKED
        assert agent.metrics("summaries") == agent.metrics("origins") == {}

        resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, limits)
        await agent.reaches("summaries_total{outcome=released}", 1)
    assert agent.saved("SELECT host, action FROM offenders") == [(SCANNER, "block")]
    assert agent.saved("SELECT count(*) FROM examples") == [(300,)]


@in_event_loop
async def test_a_taken_folder_is_refused_and_closing_stdin_stops(start_agent):
    first = await start_agent().ready()
    second = start_agent("node-2", state_dir=first.state_dir)
    assert await second.exit_code() == 2
    assert "another agent is using" in second.log
    assert "Traceback" not in second.log
    assert first.get("/nothing")[0] == 404
    first.process.stdin.close()
    assert await first.exit_code() == 0


@in_event_loop
async def test_an_interrupt_during_start_up_is_a_clean_stop(start_agent):
    interrupt_while_importing = """
import os, signal, sys
def hook(event, details):
    if event == "import" and details[0] == "fogward_agent.daemon":
        os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(hook)"""
    agent = start_agent(command=fogward_with(interrupt_while_importing))
    assert await agent.exit_code() == 0
    assert "has stopped" in agent.log


@in_event_loop
async def test_a_crash_in_judging_takes_the_agent_down_for_systemd_to_restart(start_agent):
    break_judging = "from fogward_core.node import Node\nNode.judge = lambda *_, **__: 1 / 0"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(command=fogward_with(break_judging), broker=broker.url).ready()
        flow = b'{"src": "10.0.0.1", "dst": "10.0.0.2", "protocol": 6}'
        teacher.publish("fogward/v1/node-1/flows/json", flow)
        assert await agent.exit_code() == 1
        await until(lambda: teacher.heard["node-1", "status"][-1] == b"offline")
    assert "ZeroDivisionError" in agent.log


@in_event_loop
async def test_an_agent_without_keys_never_loads_what_would_break_its_memory_target(start_agent):
    tell = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(command=fogward_with(tell), broker=broker.url).ready()
        await teacher.judge(agent, scan(0, 300))
        assert await agent.stop() == 0
    loaded = set(agent.log.splitlines()[-1].split())
    assert "numpy" in loaded
    assert not loaded & {"cryptography", "jinja2", "numpy.ma", "numpy.random", "pydantic", "rich"}
    unused = {
        "fogward_agent.gossip",
        "fogward_agent.learning.privacy",
        "fogward_core.detectors.onnx",
        "fogward_core.models.model_file",
        "fogward_proto.pki.sealing",
        "fogward_proto.rpc.key_service",
        "fogward_proto.v1.gossip_pb2",
    }
    assert not loaded & unused
