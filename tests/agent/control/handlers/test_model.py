"""An operator gives models to real agents, which observe."""

import signal

import numpy as np
import psutil
from onnx import TensorProto, helper

from fogward_core.features.scaling import DIMENSION
from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import SCANNER, Teacher, all_ready, ask, prose, run, scan
from tests.flows import flows
from tests.models import NSL_KDD, graph, model_of, opinionated, taught, tensor, written
from tests.waiting import free_port, in_event_loop


@in_event_loop
async def test_a_running_agent_takes_a_model_keeps_it_and_gives_it_back(start_agent, tmp_path):
    # Larger than one gRPC message may be.
    model = opinionated(True, notes={"by": "\x1b[2J"}, state={"ballast": np.zeros(600_000)})
    foreign = written(tmp_path, opinionated(True, schema=NSL_KDD))

    async def stops_a_plain_request():
        return (await teacher.judge(agent, flows(src=SCANNER))).action.all()

    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        refusal = await run(agent, "model", foreign, code=2)
        assert "trained on other features" in refusal and "pooled goes on as before" in refusal
        assert not await stops_a_plain_request()
        assert "onnxruntime" not in str(psutil.Process(agent.process.pid).memory_maps())

        told = prose(await run(agent, "model", written(tmp_path, model)))
        assert f"{model.fingerprint}, sent by an operator" in told and r"by \x1b[2J" in told
        assert await stops_a_plain_request()
        assert "detector=network" in str(agent.metrics("build_info"))

        await agent.stop(signal.SIGKILL)
        await agent.start().ready()
        assert await stops_a_plain_request()
        assert f"{model.fingerprint}, with pooled learning behind it" in await run(agent, "status")
        assert "which learns no label" in prose(
            await run(agent, "label", SCANNER, "benign", "--since", "2020-01-01")
        )

        undone = await ask(agent, "model", "--undo")
        assert (undone["detector"], undone["model"], undone["undo"]) == ("pooled", None, None)
        assert not await stops_a_plain_request()


@in_event_loop
async def test_flows_on_which_a_graph_fails_are_allowed_and_counted(start_agent, tmp_path):
    nodes = [
        helper.make_node("Shape", ["rows"], ["count"], end=1),
        helper.make_node("Cast", ["count"], ["size"], to=TensorProto.FLOAT),
        helper.make_node("Sub", ["size", "three"], ["gap"]),
        helper.make_node("Div", ["gap", "gap"], ["bias"]),  # NaN for a batch of three
        helper.make_node("Gemm", ["rows", "weights", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["out"]),
    ]
    tensors = [tensor("three", [3]), tensor("weights", np.tile([0, 9], (DIMENSION, 1)))]
    path = written(tmp_path, model_of(graph(nodes, tensors)))
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, model=path).ready()
        assert not (await teacher.judge(agent, flows(3))).action.any()
        assert (await teacher.judge(agent, flows(2))).action.all()
        assert agent.metric("reports_unjudged_total") == 3
    assert "network failed, so flows were allowed" in agent.log


@in_event_loop
async def test_a_fleet_takes_a_model_and_gossips_on_with_it(start_agent, keys, tmp_path):
    rows = np.random.default_rng(0).uniform(0, 1, (20, DIMENSION))
    model, _ = taught("svm", rows, rows[:, 0] > 0.5)
    listen = {name: f"127.0.0.1:{free_port()}" for name in ("node-1", "node-2")}
    peers = ",".join(f"{name}@{address}" for name, address in listen.items())
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        both = {"broker": broker.url, "gossip_interval": 0.1, "peers": peers}
        first, second = await all_ready(
            *(start_agent(e, keys=keys / e, gossip_listen=listen[e], **both) for e in listen)
        )
        fleet = "--fleet", "--peers", peers, "--keys", keys / "operator"
        answers = await ask(first, "model", written(tmp_path, model), *fleet)
        assert [(each["node"], each["learner"], each["model"]) for each in answers] == [
            (name, "svm", model.fingerprint) for name in listen
        ]
        await teacher.teach(first, scan(0, 20))
        await second.reaches("summaries_total{outcome=merged}", 1)
        assert await second.stop() == 0
    assert second.saved("SELECT substr(basis, 1, 3) FROM summaries WHERE origin = 'node-1'") == [
        ("svm",)
    ]
