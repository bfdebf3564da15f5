"""Flower's side of benchmarks/flower.py, in its Message API. It runs in Flower's environment.

The folder in TASK holds the rows, already preprocessed and dealt, and the initial parameters.
"""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
from federated_numpy import Network
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

TASK = Path(os.environ["TASK"])
NODES, ROUNDS = int(os.environ["NODES"]), int(os.environ["ROUNDS"])

client = ClientApp()
server = ServerApp()
network = Network()


@cache  # each of Ray's actors reads a partition once
def arrays(name):
    return list(np.load(TASK / f"{name}.npz").values())


@client.train()
def train(message, context):
    features, labels, seed = arrays(context.node_config["partition-id"])
    random = np.random.default_rng(int(seed) + message.content["config"]["server-round"] - 1)
    order, parameters = (
        random.permutation(len(labels)),
        message.content["arrays"].to_numpy_ndarrays(),
    )
    trained = network.train(parameters, features[order], labels[order], random)
    metrics = MetricRecord({"num-examples": len(labels)})
    return Message(
        RecordDict({"arrays": ArrayRecord(trained), "metrics": metrics}), reply_to=message
    )


def score(_round, record):
    features, labels = arrays("test")
    flagged = network.scores(record.to_numpy_ndarrays(), features) > 0.5
    return MetricRecord({"accuracy": float((flagged == labels).mean())})


def count(replies, _key):
    return MetricRecord({"nodes": len(replies)})


@server.main()
def main(grid, _context):
    strategy = FedAvg(
        fraction_evaluate=0,
        min_train_nodes=NODES,
        min_available_nodes=NODES,
        train_metrics_aggr_fn=count,
    )
    result = strategy.start(grid, ArrayRecord(arrays("initial")), ROUNDS, evaluate_fn=score)
    assert [each["nodes"] for each in result.train_metrics_clientapp.values()] == [NODES] * ROUNDS
    accuracy = result.evaluate_metrics_serverapp[ROUNDS]["accuracy"]
    (TASK / "result.json").write_text(json.dumps({"federated": {"accuracy": accuracy}}))


def simulate():
    """Flower's older entry point, which does without a SuperLink and is quicker."""
    from flwr.simulation import run_simulation

    one_core_each = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server, client, NODES, backend_config=one_core_each)
