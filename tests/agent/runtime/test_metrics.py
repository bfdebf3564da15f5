"""The gauges that alerts rest on follow the node."""

from types import SimpleNamespace

from fogward_agent.learning.trainer import BackgroundTrainer
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.trust import Trust
from tests.agent.harness import run
from tests.waiting import in_event_loop


@in_event_loop
async def test_the_caps_fill_and_empty(start_agent):
    agent = start_agent(max_blocked_devices=1, local="192.168.1.0/24")
    await agent.ready()
    assert agent.metrics("cap_") == {
        "cap_limit{cap=blocked_devices}": 1,
        "cap_limit{cap=local_records}": 10_000,
        "cap_limit{cap=outside_records}": 10_000,
    }
    await run(agent, "block", "192.168.1.66")
    await run(agent, "block", "198.18.0.66")
    assert list(agent.metrics("cap_used").values()) == [1, 1, 1]
    await run(agent, "release", "192.168.1.66")
    assert agent.metrics("cap_used") == {"cap_used{cap=outside_records}": 1}


@in_event_loop
async def test_the_least_trusted_origin_shows():
    detector, metrics = Pooled(3), AgentMetrics("a", "pooled")

    def shown():
        names = "fogward_lowest_trust_ratio", "fogward_origins_distrusted"
        return [metrics.registry.get_sample_value(name) for name in names]

    async with BackgroundTrainer(SimpleNamespace(detector=detector), metrics).running():
        assert shown() == [1, 0]
        detector.trust = {"honest": Trust(0.9, ""), "liar": Trust(0.125, "")}
        assert shown() == [0.125, 1]
