from pathlib import Path

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Teacher, ask, scan
from tests.waiting import in_event_loop

HEAVY = "/_hashlib.", "cryptography", "numpy/random"


@in_event_loop
async def test_a_node_on_its_own_works_without_the_libraries_of_a_fleet(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(
            broker=broker.url, notify=f"json://127.0.0.1:{broker.port}"
        ).ready()
        await teacher.judge(agent, scan(0, 3))
        assert (await ask(agent, "status"))["node"] == agent.name
        assert agent.metric("flows_judged_total") == 3
        mapped = Path(f"/proc/{agent.process.pid}/maps").read_text()  # noqa: ASYNC240
    assert [each for each in HEAVY if each in mapped] == []
