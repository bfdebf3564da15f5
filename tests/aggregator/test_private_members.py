from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Teacher, all_ready, scan
from tests.waiting import in_event_loop

ROUNDS = "aggregator_rounds_total{outcome=%s}"


@in_event_loop
async def test_members_that_pay_at_different_times_still_make_a_quorum(
    start_server, start_agent, keys
):
    hub = start_server("--quorum", 2)
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        settings = {"detector": "svm", "aggregator": hub.address, "broker": broker.url}
        settings |= {"privacy_epsilon": 100, "privacy_rounds": 1}
        early, late = await all_ready(
            *(start_agent(name, keys=keys / name, **settings) for name in ("node-1", "node-2"))
        )
        await teacher.teach(early, scan(0, 200))
        await early.reaches(ROUNDS % "contributed", 1)
        assert early.metric("privacy_epsilon_left") == 0

        await teacher.teach(late, scan(0, 200))
        await late.reaches(ROUNDS % "received", 2)  # the starter, then an average
        await early.reaches(ROUNDS % "contributed", 2)
