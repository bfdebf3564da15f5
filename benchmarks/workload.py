"""The traffic of `make bench`: the generator's, for as long as is wanted, and as a Zeek log."""

from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COUNTERS, ICMP, TCP, UDP, FlowBatch
from fogward_core.base.verdicts import Labels
from fogward_generator.defaults import LABEL_SHARE
from fogward_generator.scenario import EPISODE, Scenario
from fogward_generator.script import TrafficScript
from fogward_generator.traffic.attacks import BENIGN
from tests import zeek_logs
from tests.agent.sources.test_overload import AT_ONCE, forged

SITES, SEED, EPOCH = 4, 1, 1.7e9
SOURCES = 1_000_000
LARGEST_BATCH = 1024
FLOWS_A_LABEL = round(1 / LABEL_SHARE)

_PROTOCOLS = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}
_FIELDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "duration")
_FIELDS += ("conn_state", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes")


@cache
def _script():
    """Several of the demo's sites behind one gateway, with one report for each flow."""
    ((_, scripts),) = Scenario(SITES, SEED, epoch=EPOCH).episodes(EPISODE)
    script = TrafficScript.merge(scripts)
    return script[script.last][: script.flows - script.flows % LARGEST_BATCH]


def episode():
    return _script().records


def with_labels():
    """The episode's batches, each followed by the truth about a few of its flows."""
    for first in range(0, len(_script()), LARGEST_BATCH):
        part = _script()[first : first + LARGEST_BATCH]
        yield part.records
        yield Labels(part.records.id, part.kind != BENIGN)[::FLOWS_A_LABEL]


def batches(size, episodes=None):
    """The episode again and again, later each time and under new ids."""
    flows = episode()
    length = np.ptp(flows.observed)
    for number in count() if episodes is None else range(episodes):
        later = replace(
            flows,
            id=flows.id + np.uint64(number << 32),
            start=flows.start + number * length,
            observed=flows.observed + number * length,
        )
        for first in range(0, len(later), size):
            yield later[first : first + size]


def million_sources(after):
    """One SYN from each, 5,000 a second, from the Unix time `after`."""
    for first in range(0, SOURCES, AT_ONCE):
        moments = after + np.arange(first, first + AT_ONCE) / 5000
        flood = replace(forged(first), start=moments, observed=moments)
        for row in range(0, AT_ONCE, 1000):
            yield flood[row : row + 1000]


def write_zeek_log(path, *streams):
    """With all of a conn.log's usual columns. Returns the number of flows."""
    cells = zeek_logs.ROW | {field: f"{{{place}}}" for place, field in enumerate(_FIELDS)}
    row, rows = "\t".join(cells.values()) + "\n", 0
    with path.open("w") as log:
        log.write(zeek_logs.header())
        for stream in streams:
            for flows in stream:
                log.writelines(map(row.format, *_zeek_columns(flows)))
                rows += len(flows)
    return rows


def _zeek_columns(flows: FlowBatch):
    tcp, answered, refused = flows.protocol == TCP, flows.handshake == 1, flows.refused == 1
    histories = np.select([answered, refused], ["ShADadFf", "Sr"], "S")
    return (
        map("{:.6f}".format, flows.start.tolist()),
        map("C{:017x}".format, flows.id.tolist()),
        _texts(flows.src),
        flows.src_port.tolist(),
        _texts(flows.dst),
        flows.dst_port.tolist(),
        map(_PROTOCOLS.__getitem__, flows.protocol.tolist()),
        map("{:.6f}".format, flows.duration.tolist()),
        np.select([answered, refused & tcp], ["SF", "REJ"], "S0").tolist(),
        np.where(tcp, histories, np.where(answered, "Dd", "D")).tolist(),
        *(getattr(flows, name).tolist() for name in COUNTERS),
    )


def _texts(addresses):
    packed = addresses.tolist()
    return map({each: format_address(each) for each in set(packed)}.__getitem__, packed)
