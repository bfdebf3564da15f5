"""The traffic of `make bench`: the generator's, for as long as is wanted, and as Zeek's logs."""

from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COUNTERS, ICMP, TCP, UDP, FlowBatch
from fogward_core.base.names import LookupResult
from fogward_core.base.verdicts import Labels
from fogward_generator.defaults import LABEL_SHARE
from fogward_generator.scenario import EPISODE, Scenario
from fogward_generator.script import TrafficScript
from fogward_generator.traffic.attacks import BENIGN
from fogward_generator.traffic.dns import AAAA, TXT, A
from tests import zeek_logs
from tests.agent.sources.test_overload import AT_ONCE, forged

SITES, SEED, EPOCH = 4, 1, 1.7e9
SOURCES = 1_000_000
LARGEST_BATCH = 1024
FLOWS_A_LABEL = round(1 / LABEL_SHARE)

_PROTOCOLS = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}
_QUERY_TYPES = {A: "A", AAAA: "AAAA", TXT: "TXT"}
_RCODES = {
    LookupResult.ANSWERED: ("0", "NOERROR"),
    LookupResult.NO_SUCH_NAME: ("3", "NXDOMAIN"),
    LookupResult.FAILED: ("-", "-"),
}
_FIELDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "duration")
_FIELDS += ("conn_state", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes")


@cache
def _script(seed=SEED):
    """Several of the demo's sites behind one gateway, with one report for each flow."""
    ((_, scripts),) = Scenario(SITES, seed, epoch=EPOCH).episodes(EPISODE)
    script = TrafficScript.merge(scripts)
    reports = script[script.last][: script.flows - script.flows % LARGEST_BATCH]
    return replace(reports, names=script.names)


def episode(seed=SEED):
    return _script(seed).records


def with_labels():
    """The episode with its names, and after each batch the truth about a few of its flows."""
    attack = _script().kind != BENIGN
    for batch in with_names(LARGEST_BATCH, 1):
        yield batch
        if isinstance(batch, FlowBatch):
            told, attack = np.split(attack, [len(batch)])
            yield Labels(batch.id, told)[::FLOWS_A_LABEL]


def with_names(size, episodes=None):
    """The episode again and again, later each time and under new ids.

    Before a batch of flows comes a list of the look-ups that were made since the last, if any were.
    """
    script, flows = _script(), episode()
    length = np.ptp(flows.observed)
    names_by = np.searchsorted([name.due for name in script.names], script.due, "right").tolist()
    for number in count() if episodes is None else range(episodes):
        shift, told = number * length, 0
        later = replace(
            flows,
            id=flows.id + np.uint64(number << 32),
            start=flows.start + shift,
            observed=flows.observed + shift,
        )
        for first in range(0, len(later), size):
            batch = later[first : first + size]
            names = script.names[told : (told := names_by[first + len(batch) - 1])]
            if names:
                yield [name._replace(at=name.at + shift) for _, name in names]
            yield batch


def batches(size, episodes=None):
    """The same flows without their names."""
    return (each for each in with_names(size, episodes) if isinstance(each, FlowBatch))


def million_sources(after):
    """One SYN from each, 5,000 a second, from the Unix time `after`."""
    for first in range(0, SOURCES, AT_ONCE):
        moments = after + np.arange(first, first + AT_ONCE) / 5000
        flood = replace(forged(first), start=moments, observed=moments)
        for row in range(0, AT_ONCE, 1000):
            yield flood[row : row + 1000]


def write_zeek_logs(folder, stream):
    """Writes a conn.log with all of its usual columns, and a dns.log."""
    cells = zeek_logs.ROW | {field: f"{{{place}}}" for place, field in enumerate(_FIELDS)}
    row = "\t".join(cells.values()) + "\n"
    folder.mkdir(exist_ok=True)
    with (folder / "conn.log").open("w") as conn_log, (folder / "dns.log").open("w") as dns_log:
        conn_log.write(zeek_logs.header())
        dns_log.write(zeek_logs.header(zeek_logs.DNS_ROW, "dns"))
        for batch in stream:
            if isinstance(batch, FlowBatch):
                conn_log.writelines(map(row.format, *_zeek_columns(batch)))
            else:
                dns_log.writelines(map(_dns_row, batch))


def _dns_row(name):
    rcode, rcode_name = _RCODES[name.result]
    cells = zeek_logs.DNS_ROW | {
        "ts": f"{name.at:.6f}",
        "id.orig_h": format_address(name.device),
        "id.resp_h": format_address(name.resolver),
        "query": name.name,
        "qtype": str(name.query_type),
        "qtype_name": _QUERY_TYPES[name.query_type],
        "rcode": rcode,
        "rcode_name": rcode_name,
        "answers": ",".join(map(format_address, name.addresses)) or "-",
    }
    return "\t".join(cells.values()) + "\n"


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
