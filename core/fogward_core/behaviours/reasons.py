"""The sentences that give the reason for a sanction or an alert."""

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, FlowBatch
from fogward_core.behaviours.departures import MIN_UPLOAD_BYTES
from fogward_core.behaviours.evidence import HostEvidence
from fogward_core.features.pipeline import FeatureBatch

_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "ICMPv6"}


def describe_evidence(
    case: HostEvidence, flows: FlowBatch, row: int, looks: str = "hostile"
) -> str:
    where, lasting = describe_target(flows, row), describe_duration(case.updated - case.since)
    if case.flows <= 1:
        return f"a {looks} flow of {flows.src_packets[row]:,} packets to {where}"
    return f"{case.flows:,} {looks} flows in {lasting}, the last to {where}"


def describe_departure(batch: FeatureBatch, row: int) -> str:
    sent, where = batch["repeats_sent"][row], describe_target(batch.flows, row)
    if sent >= MIN_UPLOAD_BYTES:
        what = f"sent {sent / 1e6:,.0f} MB to {where}"
    else:
        what = f"began to call {where} about every {describe_duration(batch['beat'][row])}"
    return f"{what}; no device here has used that server"


def describe_target(flows: FlowBatch, row: int) -> str:
    address = format_address(flows.dst[row].tobytes())
    return f"{address} on {describe_service(flows.protocol[row], flows.dst_port[row])}"


def describe_service(protocol: int, port: int) -> str:
    name = _PROTOCOLS.get(protocol, f"protocol {protocol}")
    return f"{name} port {port}" if protocol in (TCP, UDP) else name


def describe_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
