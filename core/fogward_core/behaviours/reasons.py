"""The phrases from which the reason for a finding is made."""

from collections.abc import Sequence

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import TCP, UDP, FlowBatch
from fogward_core.base.text import duration
from fogward_core.base.traffic_match import TrafficMatch


def describe_target(flows: FlowBatch, row: int) -> str:
    address = format_address(flows.dst[row].tobytes())
    return f"{address} on {describe_service(flows.protocol[row], flows.dst_port[row])}"


def describe_peer(address: bytes, name: str | None) -> str:
    return f"{name} ({format_address(address)})" if name else format_address(address)


def describe_service(protocol: int | None, port: int | None) -> str:
    return str(TrafficMatch(None, protocol, port if protocol in (TCP, UDP) else None))


def describe_services(services: Sequence[TrafficMatch]) -> str:
    return listed(list(map(str, services))) if len(services) <= 3 else f"{len(services):,} ports"


def describe_duration(seconds: float) -> str:
    return duration(max(seconds, 1), whole=True)


def listed(texts: Sequence[str], most: int = 3) -> str:
    """The first few of some texts.

    >>> listed(["a", "b"]), listed(["a", "b", "c", "d", "e"])
    ('a and b', 'a, b, c and 2 more')
    """
    if len(texts) > most:
        return f"{', '.join(texts[:most])} and {len(texts) - most:,} more"
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
