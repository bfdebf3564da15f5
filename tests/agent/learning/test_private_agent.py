"""Real agents under a privacy budget."""

import signal

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Teacher, all_ready, ask, prose, run, scan
from tests.waiting import free_port, in_event_loop

LEFT, JOBS = "privacy_epsilon_left", "job_seconds_count"
RELEASED, MERGED = "summaries_total{outcome=released}", "summaries_total{outcome=merged}"


@in_event_loop
async def test_the_budget_survives_a_kill_and_then_runs_out(start_agent, keys):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        both, listen = {"detector": "svm", "gossip_interval": 0.1}, f"127.0.0.1:{free_port()}"
        private, peer = await all_ready(
            start_agent(
                "node-1",
                keys=keys / "node-1",
                gossip_listen=f"127.0.0.1:{free_port()}",
                peers=f"node-2@{listen}",
                broker=broker.url,
                privacy_epsilon=10,
                privacy_rounds=2,
                **both,
            ),
            start_agent("node-2", keys=keys / "node-2", gossip_listen=listen, **both),
        )
        assert private.metric(LEFT) == 10
        await teacher.teach(private, scan(0, 300))
        await peer.reaches(MERGED, 1)
        assert private.metric(LEFT) == 5

        await private.stop(signal.SIGKILL)
        await private.start().ready()
        assert private.metric(LEFT) == 5
        assert (await ask(private, "status"))["privacy_rounds_left"] == 1
        await teacher.teach(private, scan(300, 300))
        await peer.reaches(MERGED, 2)
        assert private.metric(LEFT) == 0
        assert "the privacy budget is spent" in private.log
        shown = await run(private, "status", "--fleet", "--keys", keys / "operator")
        assert "node-1: its privacy budget is spent" in prose(shown)

        jobs = private.metric(JOBS)
        await teacher.teach(private, scan(600, 300))
        await private.reaches(JOBS, jobs + 1)
        assert private.metric(RELEASED) == 1
        assert await private.stop() == 0

    budget = private.state_dir / "privacy.json"
    assert '"spent":"10"' in budget.read_text()
    budget.write_text(budget.read_text()[:-5])
    await private.start(broker="").ready()
    assert "privacy.json cannot be used" in prose(await run(private, "status"))
    assert private.metric(LEFT) == 0
    assert "Traceback" not in private.log
