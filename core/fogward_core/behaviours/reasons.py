"""A sanction's reason, as a sentence."""

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, FlowBatch
from fogward_core.behaviours.departures import LEAST_UPLOAD
from fogward_core.behaviours.evidence import Case
from fogward_core.features.pipeline import Described

_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "ICMPv6"}


def reason(case: Case, flows: FlowBatch, row: int, looks: str = "hostile") -> str:
    where, lasting = target(flows, row), span(case.updated - case.since)
    if case.flows <= 1:
        return f"a {looks} flow of {flows.src_packets[row]:,} packets to {where}"
    return f"{case.flows:,} {looks} flows in {lasting}, the last to {where}"


def departure(described: Described, row: int) -> str:
    sent, where = described["repeats_sent"][row], target(described.flows, row)
    what = f"sent {sent / 1e6:,.0f} MB to" if sent >= LEAST_UPLOAD else "began to call"
    rhythm = "" if sent >= LEAST_UPLOAD else f" about every {span(described['beat'][row])}"
    return f"{what} {where}{rhythm}; no device here has used that server"


def target(flows: FlowBatch, row: int) -> str:
    address = format_address(flows.dst[row].tobytes())
    return f"{address} on {service(flows.protocol[row], flows.dst_port[row])}"


def service(protocol: int, port: int) -> str:
    name = _PROTOCOLS.get(protocol, f"protocol {protocol}")
    return f"{name} port {port}" if protocol in (TCP, UDP) else name


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
