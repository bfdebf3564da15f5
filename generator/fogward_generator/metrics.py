"""The scoreboard as Prometheus metrics."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from fogward_core.errors import InputError
from fogward_generator.scoring import Scoreboard
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.tasks import background

PREFIX = "fogward_generator_"
REFRESH_SECONDS = 2.0

COUNTERS = {
    "flows_sent": "Flows sent to the node.",
    "flows_judged": "Flows whose verdict came back.",
    "flows_lost": "Flows whose verdict never came.",
    "flows_withheld": "Flows not sent, because the node was offline.",
    "labels_sent": "Labels sent to the node.",
}
GAUGES = {
    "auroc": "Area under the ROC curve.",
    "aupr": "Area under the precision-recall curve.",
    "recall": "Share of attack flows that were flagged.",
    "false_positive_rate": "Share of benign flows that were flagged.",
    "unseen_recall": "Recall on attacks for which only another node had labels.",
    "attackers": "Hosts that have attacked.",
    "attackers_sanctioned": "Attackers that have been sanctioned.",
    "quiet_hosts": "Hosts with a quiet infection.",
    "quiet_hosts_alerted": "Hosts with a quiet infection that have raised an alert.",
    "quiet_hosts_sanctioned": "Hosts with a quiet infection that have been sanctioned.",
    "clean_hosts": "Hosts that have never attacked or been infected.",
    "clean_hosts_alerted": "Clean hosts that have raised an alert.",
    "clean_hosts_sanctioned": "Clean hosts that have been sanctioned.",
}


class _Snapshot(Collector):
    """Scrapes come on other threads, so they read a copy and never the scoreboard."""

    def __init__(self) -> None:
        self.metrics: list[Metric] = []

    def collect(self) -> list[Metric]:
        return self.metrics


@asynccontextmanager
async def serve_metrics(listen: Endpoint, board: Scoreboard) -> AsyncIterator[None]:
    registry, snapshot = CollectorRegistry(), _Snapshot()
    registry.register(snapshot)

    async def refresh() -> None:
        while True:
            snapshot.metrics = list(_metrics(board))
            await asyncio.sleep(REFRESH_SECONDS)

    try:
        server, _ = start_http_server(listen.port, listen.host, registry)
    except OSError as error:
        raise InputError(f"cannot listen on {listen}: {error.strerror}") from None
    with server:
        try:
            async with background(refresh()):
                yield
        finally:
            server.shutdown()


def _metrics(board: Scoreboard) -> Iterator[Metric]:
    for name, meaning in COUNTERS.items():
        counter = CounterMetricFamily(PREFIX + name, meaning, labels=["node"])
        for node, score in board.nodes.items():
            counter.add_metric([node], getattr(score, name))
        yield counter
    summary = board.summary()
    for name, meaning in GAUGES.items():
        if summary[name] is not None:
            yield GaugeMetricFamily(PREFIX + name, meaning, summary[name])
    recall = GaugeMetricFamily(PREFIX + "attack_recall", "Recall by attack.", labels=["attack"])
    for attack, share in summary["recall_by_attack"].items():
        recall.add_metric([attack], share)
    yield recall
