"""The same flows in every format that Fogward reads: python -m benchmarks.inputs FOLDER

The flows are those of `workload`, or of any file that is given after the folder.
"""

import json
import struct
import subprocess
import sys
import tempfile
from functools import cache
from itertools import accumulate
from pathlib import Path
from zlib import crc32

from benchmarks import workload
from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP, FlowBatch
from fogward_core.formats.files import read_flows
from fogward_core.formats.json_messages import flows_to_json_lines
from tests import exports, flow_texts, name_packets, sflow_datagrams
from tests.captures import pcap_file, pcapng_file

PACKETS_A_FLOW = 8
RECORDS_A_DATAGRAM, SAMPLES_A_DATAGRAM = 30, 8
SAMPLING = 4

_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp"}
_OPENING = (False, SYN), (True, SYN | ACK), (False, ACK)
_CLOSING = (False, FIN | ACK), (True, FIN | ACK), (False, ACK)


def usable(flows):
    """The flows that every format can hold, in order of time."""
    known = (flows.protocol == TCP) | (flows.protocol == UDP) | (flows.protocol == ICMP)
    flows = flows[is_ipv4(flows.src) & is_ipv4(flows.dst) & known & (flows.src_packets > 0)]
    return flows[flows.observed.argsort(kind="stable")]


def zeek_log(flows):
    with tempfile.TemporaryDirectory() as folder:
        workload.write_zeek_logs(Path(folder), [flows])
        return Path(folder, "conn.log").read_text()


def zeek_json(flows):
    lines = zeek_log(flows).splitlines()
    fields = next(line for line in lines if line.startswith("#fields")).split("\t")[1:]
    rows = (zip(fields, line.split("\t"), strict=True) for line in lines if line[0] != "#")
    return _json_lines({name: _typed(cell) for name, cell in row if cell != "-"} for row in rows)


def eve(flows):
    def event(flow):
        sent, got = (f"{flags:02x}" for flags in _flags(flow))
        record = flow_texts.eve_record(flow) | {"tcp": {"tcp_flags_ts": sent, "tcp_flags_tc": got}}
        record |= {"flow_id": flow["id"] % 2**51, "proto": _NAMES[flow["protocol"]].upper()}
        if flow["protocol"] == ICMP:
            record |= {"icmp_type": record.pop("src_port"), "icmp_code": record.pop("dest_port")}
        return record if flow["protocol"] == TCP else {k: record[k] for k in record if k != "tcp"}

    return _json_lines(map(event, exports.rows(flows)))


def argus(flows):
    def row(flow):
        record = flow_texts.argus_record(flow) | {"Proto": _NAMES[flow["protocol"]]}
        if flow["protocol"] == ICMP:
            record |= {"Sport": f"{flow['src_port']:#06x}", "Dport": "0x0000"}
        return record | {"State": "CON" if flow["handshake"] == 1 else "INT"}

    return flow_texts.table(map(row, exports.rows(flows)))


def own_csv(flows):
    return flow_texts.table(flow_texts.as_dicts(flows))


def export_datagrams(flows, version):
    """Each datagram with its time. A template comes again after every twenty."""
    records = [record for flow in exports.rows(flows) for record in _one_way_records(flow)]
    boot = min(record["start"] for record in records) // 1000
    for number, first in enumerate(range(0, len(records), RECORDS_A_DATAGRAM)):
        part = records[first : first + RECORDS_A_DATAGRAM]
        now = part[-1]["end"] // 1000 + 1
        if version == 5:
            datagram = _v5(part, first, boot, now)
        else:
            template = b"" if number % 20 else exports.template(part[0], version)
            header = {"at": now - exports.T0, "sequence": number if version == 9 else first}
            sets = filter(None, [template, exports.data(part)])
            datagram = exports.message(*sets, version=version, **header)
        yield now, datagram


def sampled_datagrams(flows):
    """sFlow's datagrams with their times, of one packet in SAMPLING."""
    samples = frames(flows)[::SAMPLING]
    for number, first in enumerate(range(0, len(samples), SAMPLES_A_DATAGRAM)):
        part = samples[first : first + SAMPLES_A_DATAGRAM]
        each = (sflow_datagrams.sample(frame, SAMPLING) for _, frame in part)
        uptime = round(1000 * (part[-1][0] - samples[0][0]))
        yield part[-1][0], sflow_datagrams.datagram(*each, sequence=number, uptime=uptime)


def frames(flows):
    """Ethernet frames with their times. Long flows are cut, to PACKETS_A_FLOW on average."""
    counts = (flows.src_packets + flows.dst_packets.clip(0)).tolist()
    totals = accumulate(sum(count >= size for count in counts) for size in range(1, 64))
    longest = 1 + sum(total < PACKETS_A_FLOW * len(counts) for total in totals)
    found = []
    for flow, count in zip(exports.rows(flows), counts, strict=True):
        steps = _steps(flow, min(count, longest))
        gap = min(flow["duration"] / max(len(steps) - 1, 1), 10)
        found += ((flow["start"] + n * gap, _frame(flow, *step)) for n, step in enumerate(steps))
    return sorted(found, key=lambda each: each[0])


def captured(datagrams, port):
    """A capture of an exporter's datagrams."""
    return pcap_file(
        (at, _ethernet(name_packets.udp("192.0.2.9", 50000, "192.0.2.10", port, datagram)))
        for at, datagram in datagrams
    )


def write_all(folder, flows):
    """Writes a file in each format, and returns their paths by the formats' names."""
    flows = usable(flows)
    packets = frames(flows)
    contents = {
        ("Zeek's conn.log", "conn.log"): zeek_log(flows),
        ("Zeek's JSON", "conn.json"): zeek_json(flows),
        ("EVE", "eve.json"): eve(flows),
        ("JSON Lines", "flows.jsonl"): flows_to_json_lines(flows),
        ("CSV", "flows.csv"): own_csv(flows),
        ("Argus", "flows.binetflow"): argus(flows),
        ("NetFlow v5", "v5.pcap"): captured(export_datagrams(flows, 5), 2055),
        ("NetFlow v9", "v9.pcap"): captured(export_datagrams(flows, 9), 2055),
        ("IPFIX", "flows.ipfix"): b"".join(each for _, each in export_datagrams(flows, 10)),
        ("sFlow", "sflow.pcap"): captured(sampled_datagrams(flows), 6343),
        ("pcap", "packets.pcap"): pcap_file(packets),
        ("pcapng", "packets.pcapng"): pcapng_file(packets),
    }
    folder.mkdir(exist_ok=True)
    for (_, name), content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    paths = {title: folder / name for title, name in contents}
    return paths | _by_nfdump(paths["pcap"], folder)


def _by_nfdump(capture, folder):
    paths = {"nfdump's CSV": folder / "nfdump.csv", "nfdump's JSON": folder / "nfdump.json"}
    (store := folder / "nfcapd").mkdir(exist_ok=True)
    subprocess.run(["nfpcapd", "-r", capture, "-w", store], check=True, capture_output=True)
    for path in paths.values():
        with path.open("wb") as file:
            command = ["nfdump", "-R", store, "-O", "tend", "-o", path.suffix[1:]]
            subprocess.run(command, check=True, stdout=file, env={"TZ": "UTC", "PATH": "/usr/bin"})
    return paths


def _json_lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def _typed(cell):
    if cell in ("T", "F"):
        return cell == "T"
    return json.loads(cell) if cell.replace(".", "", 1).isdigit() else cell


def _flags(flow):
    """All the TCP flags of each side."""
    if flow["protocol"] != TCP:
        return 0, 0
    if flow["handshake"] == 1:
        return (SYN | ACK | PSH | FIN,) * 2
    return SYN, (RST | ACK) * (flow["dst_packets"] > 0)


def _one_way_records(flow):
    sent, got = _flags(flow)
    ports = flow["src_port"], flow["dst_port"]
    is_icmp = flow["protocol"] == ICMP
    if is_icmp:
        ports = 0, 256 * flow["src_port"]
    out = exports.record(
        flow["src"], ports[0], flow["dst"], ports[1], flow["start"] - exports.T0, flow["duration"],
        protocol=flow["protocol"], flags=sent, packets=flow["src_packets"], size=flow["src_bytes"],
    )  # fmt: skip
    yield out
    if flow["dst_packets"] > 0:
        back = exports.reply(out, flags=got, packets=flow["dst_packets"], size=flow["dst_bytes"])
        yield back | ({"src_port": 0, "dst_port": 0} if is_icmp else {})


def _v5(records, sequence, boot, now):
    timed = (
        each | {"first": each["start"] - 1000 * boot, "last": each["end"] - 1000 * boot}
        for each in records
    )
    wrapped = ({name: value % 2**32 for name, value in each.items()} for each in timed)
    uptime = 1000 * (now - boot) % 2**32
    header = struct.pack("!HHII4xI4x", 5, len(records), uptime, now, sequence)
    return header + exports.v5(*wrapped)[len(header) :]


def _steps(flow, count):
    """For each packet, whether it is an answer, and its TCP flags."""
    if flow["protocol"] == TCP and flow["handshake"] == 1:
        data = ((n % 2 == 1, PSH | ACK) for n in range(count - len(_OPENING + _CLOSING)))
        return [*_OPENING, *data, *_CLOSING]
    answers = [n % 2 == 1 and flow["dst_packets"] > 0 for n in range(count)]
    return [(is_answer, RST | ACK if is_answer else SYN) for is_answer in answers]


def _frame(flow, is_answer, flags):
    ends = [(flow["src"], flow["src_port"]), (flow["dst"], flow["dst_port"])]
    sender, receiver = ends[::-1] if is_answer else ends
    side = "dst" if is_answer else "src"
    payload = bytes(min(max(flow[f"{side}_bytes"] // max(flow[f"{side}_packets"], 1) - 40, 0), 200))
    if flow["protocol"] == TCP:
        packet = name_packets.tcp(*sender, *receiver, payload if flags & PSH else b"", flags)
    elif flow["protocol"] == ICMP:
        kind = 0 if is_answer else flow["src_port"]
        packet = name_packets.ip(sender[0], receiver[0], ICMP, bytes([kind]) + bytes(7) + payload)
    else:
        if flow["dst_port"] == 53:
            payload = _look_up(crc32(flow["src"].encode()) % 50, flow["src_port"] % 4)[is_answer]
        packet = name_packets.udp(*sender, *receiver, payload)
    return _ethernet(packet)


@cache
def _look_up(maker, service):
    name = f"service{service}.maker{maker}.com"
    asked = name_packets.query(name)
    return asked.to_wire(), name_packets.response(asked, f"{name}. A 203.0.113.{maker}").to_wire()


def _ethernet(packet):
    return bytes(12) + b"\x08\x00" + packet


if __name__ == "__main__":
    given = [batch for path in sys.argv[2:] for batch in read_flows(Path(path), print)]
    write_all(Path(sys.argv[1]), FlowBatch.concat(given) if given else workload.episode())
