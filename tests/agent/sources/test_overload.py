import numpy as np
import psutil

from fogward_core.base.addresses import ADDRESS
from fogward_core.base.flows import SYN, TCP, FlowBatch
from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import SCANNER, Teacher, scan
from tests.command import fogward
from tests.waiting import in_event_loop, until

AT_ONCE = 10_000


def forged(first):
    ids = np.arange(first, first + AT_ONCE)
    sources = np.zeros((AT_ONCE, 4), ">u4")
    sources[:, 2], sources[:, 3] = 0xFFFF, 0x64400000 + ids
    target = scan(0, 1).src[0]
    knock = {"src_packets": 1, "src_bytes": 40, "dst_packets": 0, "dst_bytes": 0, "handshake": 0}
    ends = {"src": sources.view(ADDRESS)[:, 0], "dst": target, "src_port": 40_000, "dst_port": 80}
    return FlowBatch.of(
        id=10**6 + ids, start=1.7e9, duration=0.0, protocol=TCP, tcp_flags=SYN, **ends, **knock
    )


@in_event_loop
async def test_a_million_sources_leave_memory_capped_and_commands_answering(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, queue_flows=AT_ONCE).ready()
        resident = []
        for first in range(0, 1_000_000, AT_ONCE):
            await teacher.judge(agent, forged(first))
            resident.append(psutil.Process(agent.process.pid).memory_info().rss)
        assert resident[-1] < 1.1 * resident[20]

        await teacher.judge(agent, scan(0, 300))
        await until(lambda: teacher.events(agent))
        assert {event["host"] for event in teacher.events(agent)} == {SCANNER}
        status = fogward("status", "--state-dir", agent.state_dir).stdout
        assert "1,000,300" in status


@in_event_loop
async def test_the_smallest_queue_judges_every_batch_of_a_steady_sender(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, queue_flows=1, queue_bytes=2**16).ready()
        for first in range(0, 3 * AT_ONCE, AT_ONCE):
            await teacher.judge(agent, forged(first))
        assert agent.metric("reports_judged_total") == 3 * AT_ONCE
