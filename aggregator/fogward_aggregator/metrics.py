"""Every Prometheus metric of the aggregator. Each starts at zero."""

from importlib.metadata import version

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]


class AggregatorMetrics:
    """The aggregator's counters and gauges, in a registry of their own."""

    def __init__(self, name: str, detector: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        Info(
            "fogward_aggregator_build", "The version, name and detector.", registry=self.registry
        ).info({"version": version("fogward"), "name": name, "detector": detector})
        self.round = self._gauge("round", "The number of the latest round.")
        self.members = self._gauge("members", "Members that are connected.")
        self.settled = self._gauge("settled", "1 while no member has anything new to teach.")
        self.rounds = self._counter("rounds_ended", "Rounds that ended.", "averaged", "void")
        self.answers = self._counter("answers", "Members' answers.", "taken", "declined", "refused")
        self.callers = self._counter(
            "callers", "Holders of a fleet key that called.", "admitted", "refused"
        )
        self.parent_rounds = self._counter(
            "parent_rounds", "The part in the parent's rounds.", "contributed", "received", "failed"
        )
        self.saves = self._counter("saves", "Saves of the state.", "ok", "failed")
        self.key_expiry = Gauge(  # named as an agent's, so that one alert watches both
            "fogward_certificate_expiry_timestamp_seconds",
            "When this aggregator's key expires.",
            registry=self.registry,
        )

    def _counter(self, name: str, meaning: str, *outcomes: str) -> Counter:
        counter = Counter(
            f"fogward_aggregator_{name}", meaning, ["outcome"], registry=self.registry
        )
        for outcome in outcomes:
            counter.labels(outcome)
        return counter

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"fogward_aggregator_{name}", meaning, registry=self.registry)
