"""Flows from records as they arrive."""

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.netflow import pairing
from fogward_core.formats.pairing.adaptor import one_by_one
from fogward_core.formats.pairing.records import RecordBatch

PAIRING_TIMEOUT = 1.0


class LivePairing:
    """Pairs live records. A flow is ready once it has both directions, or after a timeout."""

    def __init__(self) -> None:
        self._pairing = pairing.LivePairing()

    def add(self, records: RecordBatch, now: float) -> None:
        """`now` is monotonic seconds."""
        for exporter, record, observed in one_by_one(records):
            self._pairing.add(exporter, [record], now, observed)

    def take(self, now: float) -> FlowBatch:
        return self._pairing.take(now)
