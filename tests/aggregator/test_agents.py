from safetensors.numpy import load_file

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Teacher, all_ready, scan
from tests.aggregator.harness import SVM
from tests.waiting import in_event_loop, until

ROUNDS = "aggregator_rounds_total{outcome=%s}"


@in_event_loop
async def test_agents_learn_without_the_aggregator_and_then_teach_through_it(
    start_server, start_agent, keys
):
    hub = start_server("--quorum", 1, "--rule", "fedadam")
    hub.kill()
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        settings = {"detector": "svm", "aggregator": hub.address, "broker": broker.url}
        settings["save_interval"] = 0.1
        taught, untaught = await all_ready(
            *(start_agent(name, keys=keys / name, **settings) for name in ("node-1", "node-2"))
        )
        await taught.reaches(ROUNDS % "failed", 1)
        await teacher.teach(taught, scan(1, 20))
        hub.start()
        await taught.reaches(ROUNDS % "contributed", 1)
        saved = untaught.state_dir / "svm.safetensors"
        await until(lambda: saved.exists() and (load_file(saved)["models"][0] != SVM.starter).any())
        assert untaught.metric(ROUNDS % "contributed") == 0
        assert list(hub.state_dir.glob("*/model-*.rule.safetensors"))
        assert await taught.stop() == 0
    assert "Traceback" not in taught.log + untaught.log + hub.log
