"""Shows a device's flows and names to a node, and sorts what the node found."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import ACK, SYN, FlowBatch
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.base.verdicts import Action
from fogward_core.devices.site import Protection, Site
from fogward_core.node import Node
from fogward_generator.traffic.reporting import as_conntrack
from tests.flows import T0, Untaught, flows
from tests.sensors import HOUR, UNANSWERED, in_order

DEVICE, NEIGHBOUR, RESOLVER = "192.168.1.5", "192.168.1.6", "192.168.1.1"
CLOUD, STRANGER = "198.51.100.7", "203.0.113.66"
SETTLED = 28 * HOUR  # after the calls of `settle`
DAY = 24 * HOUR


class Found(NamedTuple):
    """What a node told of some traffic."""

    sanctions: list
    alerts: list
    notes: list


NOTHING = Found([], [], [])


def untaught(verdict=Action.ALLOW, policy=None):
    """A node whose model has had no label, and gives every flow this verdict."""
    site = Site(protected=[Protection(RESOLVER, "the resolver")])
    return Node("n", Untaught(verdict, float(verdict > 0)), site, policy)


def suspicious(policy=None):
    """A node whose model flags every flow, so that only the behaviours hold it back."""
    return untaught(Action.BLOCK, policy)


def show(node, *traffic, live=False):
    """Replays batches of flows and lists of names. `live` reports the flows as conntrack does."""
    reports = in_order(*(each for each in traffic if isinstance(each, FlowBatch)))
    if live:
        seen = as_conntrack(reports)
        reports = replace(seen.records, src_mac=reports.src_mac[seen.flow])
    names, events, notices = defaultdict(list), [], []
    for record in (record for each in traffic if isinstance(each, list) for record in each):
        names[record.at // 60 * 60].append(record)
    for minute in (*sorted(names), float("inf")):
        due = reports.observed.searchsorted(minute)
        judgement, reports = node.judge(reports[:due]), reports[due:]
        events += judgement.events
        notices += judgement.notices + node.observe_names(names[minute])
    notices += node.finish()
    sanctions = [each.sanction for each in events if each.kind == "sanction"]
    return Found(sanctions, *([n for n in notices if n.event == e] for e in ("alert", "note")))


def lookup(name, *addresses, at=0.0, device=DEVICE, resolver=RESOLVER, **fields):
    """A list of one answered look-up."""
    packed = tuple(map(pack_address, addresses))
    record = NameRecord(T0 + at, NameKind.LOOKUP, pack_address(device), name, packed, query_type=1)
    return [record._replace(resolver=pack_address(resolver), **fields)]


def lookups(names, *addresses, at=0.0, gap=1.0, **fields):
    return [lookup(name, *addresses, at=at + n * gap, **fields)[0] for n, name in enumerate(names)]


def failed_lookups(names, **fields):
    return lookups(names, result=LookupResult.NO_SUCH_NAME, **fields)


def requests(count, dst=CLOUD, at=0.0, gap=60.0, src=DEVICE, **columns):
    """Completed connections that were seen to begin."""
    return flows(count, src, dst, at, gap, **{"duration": 0.2, "tcp_flags": SYN | ACK} | columns)


def attempts(count, dst, at=0.0, gap=0.5, src=DEVICE, **columns):
    """Connections that get no answer."""
    return flows(count, src, dst, at, gap, **{"tcp_flags": SYN} | UNANSWERED | columns)


def subnet(size=254, prefix="10.2.0."):
    return [f"{prefix}{number}" for number in range(1, size + 1)]


def sweep(size=254, at=0.0, gap=0.5, port=23, src=DEVICE):
    return attempts(size, subnet(size), at, gap, src, dst_port=port)


def usual_calls(since, until, device=DEVICE, gap=600):
    """The device looks up its maker's cloud, and then calls it."""
    calls = requests(int((until - since) / gap), CLOUD, since + 1, gap, device)
    return lookup("api.maker.com", CLOUD, at=since, device=device), calls


def settle(node, *devices):
    """Shows the node a day of usual calls. They come in pairs, as the clock doubts a lone leap."""
    traffic = []
    for device in devices or [DEVICE]:
        traffic += usual_calls(0, SETTLED + 1, device, gap=2 * HOUR)
        traffic.append(requests(len(traffic[-1]), CLOUD, 2, 2 * HOUR, device))
    assert show(node, *traffic) == NOTHING
    return node
