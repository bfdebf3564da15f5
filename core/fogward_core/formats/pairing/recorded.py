"""Flows from recorded records or packets, where it is possible to look ahead."""

from collections.abc import Iterable, Iterator

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.netflow import recorded
from fogward_core.formats.pairing.adaptor import one_by_one
from fogward_core.formats.pairing.records import RecordBatch


def recorded_flows(batches: Iterable[RecordBatch]) -> Iterator[FlowBatch]:
    """Flows in order of time, each with one END, and UPDATEs before it if it is long or busy."""
    return recorded.recorded_flows(each for batch in batches for each in one_by_one(batch))
