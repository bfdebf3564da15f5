"""How the rows of tracked flows read as reports."""

from dataclasses import replace

import numpy as np

from fogward_agent.netlink.conntrack import CLOSE
from fogward_agent.sources.conntrack.entries import SEEN_REPLY
from fogward_agent.sources.conntrack.table import FLOW
from fogward_core.arrays import Array, Mask, isin_sorted
from fogward_core.base.flows import COUNTERS, MAX_COUNT, TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.base.hashing import five_tuple_hashes

# The columns that swap when a flow is given to its client. The last two pairs are the ends as the
# opener sent them, and as the other side got them.
_OPPOSITES = (
    ("src", "dst"),
    ("src_port", "dst_port"),
    ("src_packets", "dst_packets"),
    ("src_bytes", "dst_bytes"),
    ("asked_dst", "nat_src"),
    ("asked_dst_port", "nat_src_port"),
)


def as_batch(copies: list[Array], to_unix_time: float) -> FlowBatch:
    """The reports for copies of rows, each made when its flow had something to report."""
    # As bytes, since numpy would first compare the records' types field by field.
    flows = _in_order(np.frombuffer(b"".join(each.data for each in copies), FLOW))
    entry, with_counters, turned = flows["entry"], flows["with_counters"], flows["reversed"]
    column = {name: entry[name].copy() for pair in _OPPOSITES for name in pair}
    for name, before in zip(COUNTERS, flows["baseline"].T, strict=True):
        grown = np.minimum(np.maximum(column[name] - before, 0), MAX_COUNT)
        column[name] = np.where(with_counters & (column[name] >= 0), grown, UNKNOWN)
    if turned.any():
        for one, other in _OPPOSITES:
            column[one][turned], column[other][turned] = column[other][turned], column[one][turned]
    asked_dst, asked_port = column.pop("asked_dst"), column.pop("asked_dst_port")
    nat_src, nat_port = column.pop("nat_src"), column.pop("nat_src_port")
    batch = FlowBatch.of(
        **column,
        id=flows["id"].copy(),
        phase=flows["phase"].copy(),
        protocol=entry["protocol"].copy(),
        # A machine without a clock boots into 1970, and may be set back to it.
        observed=np.maximum(flows["seen"] + to_unix_time, 0),
        start=np.maximum(flows["start"] + to_unix_time, 0),
        duration=flows["active"] - flows["start"],
        src_mac=np.where(turned, UNKNOWN, flows["mac"]),
        handshake=np.where(with_counters | flows["answered"], flows["answered"], UNKNOWN),
        refused=np.where(with_counters, ~flows["midstream"] & _was_reset_at_once(entry), UNKNOWN),
    )
    sent = batch.src, asked_dst, batch.src_port, asked_port
    received = nat_src, batch.dst, nat_port, batch.dst_port
    nat_tuples = [five_tuple_hashes(*ends, batch.protocol) for ends in (sent, received)]
    return replace(batch, nat_tuples=np.stack(nat_tuples, axis=1))


def _in_order(flows: Array) -> Array:
    """Sorts by time. A start and its answer become one report, which spares the node a third."""
    ids, is_start = flows["id"], flows["phase"] == Phase.START.value
    is_answer = (flows["phase"] == Phase.UPDATE.value) & ~flows["with_counters"]
    # Of a flow with counters in between, the start must stay ahead of those.
    is_start &= ~isin_sorted(np.sort(ids[(flows["phase"] == Phase.UPDATE.value) & ~is_answer]), ids)
    is_answer &= isin_sorted(np.sort(ids[is_start]), ids)
    order = np.lexsort((ids, flows["seen"]))
    order = order[~(is_start & isin_sorted(np.sort(ids[is_answer]), ids))[order]]
    ordered: Array = flows.take(order)
    ordered["phase"][is_answer[order]] = Phase.START
    return ordered


def _was_reset_at_once(entries: Array) -> Mask:
    """Whether a reset answered the first packet. The kernel counts it, but not as a reply."""
    is_unreplied = (entries["protocol"] == TCP) & (entries["status"] & SEEN_REPLY == 0)
    received = entries["dst_packets"]
    was_reset = np.where(received == UNKNOWN, entries["tcp_state"] == CLOSE, received > 0)
    at_once: Mask = is_unreplied & was_reset
    return at_once
