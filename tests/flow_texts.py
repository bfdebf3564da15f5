"""One flow, or many like it, written in each text format."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta, timezone

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.files import read_flows
from fogward_core.formats.json_messages import flows_to_json_lines
from fogward_core.formats.text.parser import LogParser
from tests.zeek_logs import log

FLOW = {
    "start": 1700000000.25,
    "duration": 1.5,
    "src": "192.168.1.20",
    "dst": "203.0.113.9",
    "src_port": 40000,
    "dst_port": 443,
    "protocol": 6,
    "src_packets": 6,
    "src_bytes": 420,
    "dst_packets": 5,
    "dst_bytes": 2268,
}
ZEEK_NAMES = {
    "start": "ts",
    "duration": "duration",
    "src": "id.orig_h",
    "dst": "id.resp_h",
    "src_port": "id.orig_p",
    "dst_port": "id.resp_p",
    "src_packets": "orig_pkts",
    "src_bytes": "orig_ip_bytes",
    "dst_packets": "resp_pkts",
    "dst_bytes": "resp_ip_bytes",
}


def zeek_record(flow=FLOW):
    return {theirs: flow[ours] for ours, theirs in ZEEK_NAMES.items()} | {"proto": "tcp"}


def eve_record(flow=FLOW):
    start = datetime.fromtimestamp(flow["start"], timezone(timedelta(hours=2)))
    end = start + timedelta(seconds=flow["duration"])
    return {
        "timestamp": "2030-01-01T00:00:00.000000+0200",
        "flow_id": 2232403389523415,
        "event_type": "flow",
        "src_ip": flow["src"],
        "src_port": flow["src_port"],
        "dest_ip": flow["dst"],
        "dest_port": flow["dst_port"],
        "proto": "TCP",
        "flow": {
            "pkts_toserver": flow["src_packets"],
            "pkts_toclient": flow["dst_packets"],
            "bytes_toserver": flow["src_bytes"] + 14 * flow["src_packets"],
            "bytes_toclient": flow["dst_bytes"] + 14 * flow["dst_packets"],
            "start": f"{start:%Y-%m-%dT%H:%M:%S.%f%z}",
            "end": f"{end:%Y-%m-%dT%H:%M:%S.%f%z}",
        },
        "tcp": {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
    }


def argus_record(flow=FLOW):
    return {
        "StartTime": f"{datetime.fromtimestamp(flow['start'], UTC):%Y/%m/%d %H:%M:%S.%f}",
        "Dur": flow["duration"],
        "Proto": "tcp",
        "SrcAddr": flow["src"],
        "Sport": flow["src_port"],
        "Dir": "   ->",
        "DstAddr": flow["dst"],
        "Dport": flow["dst_port"],
        "State": "FSPA_FSPA",
        "TotPkts": flow["src_packets"] + flow["dst_packets"],
        "TotBytes": flow["src_bytes"] + flow["dst_bytes"],
        "SrcBytes": flow["src_bytes"],
        "SrcPkts": flow["src_packets"],
        "Label": "",
    }


def table(records, **dialect):
    records, text = list(records), io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zeek_tsv(flows):
    return log(*({field: str(cell) for field, cell in zeek_record(f).items()} for f in flows))


WRITERS = {
    "Zeek TSV": zeek_tsv,
    "Zeek CSV": lambda flows: table(map(zeek_record, flows), delimiter="|"),
    "Zeek JSON": lambda flows: json_lines(map(zeek_record, flows)),
    "EVE": lambda flows: json_lines(map(eve_record, flows)),
    "Argus": lambda flows: table(map(argus_record, flows)),
    "CSV": table,
    "JSON Lines": json_lines,
    "JSON array": json.dumps,
    "indented JSON": lambda flows: "\n".join(json.dumps(flow, indent=2) for flow in flows),
}


def numbered(ports):
    return [FLOW | {"src_port": port} for port in ports]


def as_dicts(flows):
    return [json.loads(row) for row in flows_to_json_lines(flows).splitlines()]


def parse(text):
    flows, damaged = LogParser().parse(text.split("\n"))
    return as_dicts(flows), damaged


def only_flow(text):
    [flow], damaged = parse(text)
    assert damaged == {}
    return flow


def read_text(path, text, **options):
    """The flows of a whole file, each once, and what was skipped."""
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    skips = []
    batches = read_flows(path, skips.append, progress=False, **options)
    return as_dicts(FlowBatch.concat(list(batches))), [skip.reason for skip in skips]


def netflow_events(flow=FLOW, flow_id=7, flags=("1b", "1b")):
    """Suricata's events for each direction that had packets."""
    event = eve_record(flow) | {"event_type": "netflow", "flow_id": flow_id}
    counts = event.pop("flow")
    back = {"src_ip": "dest_ip", "dest_ip": "src_ip", "src_port": "dest_port"}
    back = event | {ours: event[theirs] for ours, theirs in back.items()}
    ways = (event, "toserver"), (back | {"dest_port": event["src_port"]}, "toclient")
    return [
        ends
        | {"tcp": {"tcp_flags": sent}}
        | {
            "netflow": {unit: counts[f"{unit}_{way}"] for unit in ("pkts", "bytes")}
            | {"start": counts["start"], "end": counts["end"]}
        }
        for (ends, way), sent in zip(ways, flags, strict=True)
        if counts[f"pkts_{way}"]
    ]
