"""What must hold for every text format."""

import csv
import gzip
import json
from datetime import UTC, datetime
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.flows import FlowBatch
from fogward_core.errors import InputError
from fogward_core.formats.files import read_flows
from fogward_core.formats.replies import ReplyMatcher
from tests.flow_texts import (
    FLOW,
    WRITERS,
    ZEEK_NAMES,
    argus_record,
    as_dicts,
    eve_record,
    json_lines,
    numbered,
    only_flow,
    parse,
    table,
    zeek_record,
)
from tests.untimed import untimed

each_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
briefly = settings(untimed, max_examples=40)


def read_path(path):
    skips = []
    flows = FlowBatch.concat(list(read_flows(path, skips.append)))
    flows.check()
    return as_dicts(flows), skips


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "flows"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path)

    return read


def essentials(flows):
    return [{key: flow[key] for key in FLOW} for flow in flows]


ADDRESSES = st.ip_addresses().map(lambda address: format_address(pack_address(str(address))))
FLOWS = st.fixed_dictionaries(
    {
        "start": st.integers(0, 4 * 10**15)
        .map(lambda microseconds: microseconds / 10**6)
        .filter(lambda seconds: not 36_000 < seconds < 56_000),  # a spreadsheet's day numbers
        "duration": st.integers(0, 10**8).map(lambda milliseconds: milliseconds / 1000),
        "protocol": st.just(6),
        **dict.fromkeys(["src", "dst"], ADDRESSES),
        **dict.fromkeys(["src_port", "dst_port"], st.integers(0, 65535)),
        **dict.fromkeys(["src_packets", "dst_packets"], st.integers(0, 1000)),
        **dict.fromkeys(["src_bytes", "dst_bytes"], st.integers(60_000, 2**50)),
    }
)


@each_format
@briefly
@given(st.lists(FLOWS, min_size=1, max_size=3))
def test_what_is_written_is_read(read, write, flows):
    found, skips = read(write(flows))
    assert (essentials(found), skips) == (flows, [])
    assert read(json_lines(found)) == read(table(found)) == (found, [])


JUNK = st.binary(max_size=12) | st.text('",;|\t\n{}[]#:-.09e\\ ', max_size=6).map(str.encode)


@each_format
@untimed
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), JUNK), max_size=3))
def test_any_damage_gives_valid_flows_or_a_refusal(read, write, injuries):
    content = write(numbered(range(3))).encode()
    for place, lost, junk in injuries:
        at = int(place * len(content))
        content = content[:at] + junk + content[at + lost :]
    try:
        _, skips = read(content)
    except InputError as refusal:
        assert str(refusal).isprintable()
    else:
        assert all(str(skip).isprintable() for skip in skips)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
OWN_RECORD = only_flow(json_lines([FLOW]))


@pytest.mark.parametrize(
    "record", [zeek_record() | {"uid": "C"}, eve_record(), argus_record(), OWN_RECORD]
)
@untimed
@given(st.data())
def test_a_record_with_any_value_is_a_valid_flow_or_damaged(read, record, data):
    key = data.draw(st.sampled_from([key for key in record if key not in ("event_type", "Proto")]))
    flows, skips = read(json_lines([record, record | {key: data.draw(VALUES)}, record]))
    assert (len(flows), [skip.line for skip in skips]) in [(3, []), (2, [2])]


@each_format
def test_a_damaged_row_of_a_long_file_costs_itself_and_is_found(read, write):
    flows = numbered(range(3000))
    flows[2500] |= {"dst": "203.0.113.999"}
    text = write(flows)
    found, [skip] = read("\ufeff" + text.replace("\n", "\r\n"))
    assert [flow["src_port"] for flow in found] == [*range(2500), *range(2501, 3000)]
    assert "'203.0.113.999', not an IP address" in skip.reason
    if skip.unit == "line":
        assert "203.0.113.999" in text.split("\n")[skip.line - 1]
    else:
        assert "flows: record 2501: " in str(skip)


SAVED_AS = {
    "semicolons": lambda rows: table(rows, delimiter=";"),
    "tabs": lambda rows: table(rows, delimiter="\t"),
    "quoted": lambda rows: table(rows, quoting=csv.QUOTE_ALL),
    "padded": lambda rows: table(rows).replace(",", " , "),
    "capitals": lambda rows: table(rows).upper(),
    "empty rows and columns": lambda rows: table(rows).replace("\n", ",,\n\n,,,,\n"),
    "a title": lambda rows: "Flows of Monday,,\nsep=,\n\n" + table(rows),
    "comments": lambda rows: table(rows).replace("\n", "\n# checked, twice\n"),
    "an index and notes": lambda rows: table({"": "x", **row, "notes": 'a, "b"'} for row in rows),
    "a cell that is a column's name": lambda rows: table({"side": "src", **row} for row in rows),
    "joined files": lambda rows: table(rows[:1]) + "\ufeff" + table(rows[1:], delimiter="|"),
    "decimal commas": lambda rows: table(rows, delimiter=";").replace("1.5;", "1,500;"),
    "counts as floats": lambda rows: table(rows).replace(",420", ",420.0"),
}


@pytest.mark.parametrize("record", [dict, zeek_record, argus_record])
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, record, save):
    rows = [record(flow) for flow in numbered(range(3))]
    assert read(save(rows)) == (read(table(rows))[0], [])


@pytest.mark.parametrize("cell", ["2,268", "2.268", "2\xa0268", "2'268"])
def test_a_count_may_group_its_thousands(cell):
    assert only_flow(table([FLOW | {"dst_bytes": cell}]))["dst_bytes"] == 2268


@pytest.mark.parametrize(
    "change", [{"start": "#REF!"}, {"dst_bytes": "2.000"}, {"dst_port": 2**64 + 80}]
)
def test_what_a_spreadsheet_spoilt_is_damage(change):
    flows, damaged = parse(table([FLOW, FLOW | change]))
    assert (len(flows), list(damaged)) == (1, [2])


def test_files_of_different_formats_may_be_joined(read):
    writers = [write for name, write in WRITERS.items() if name not in list(WRITERS)[-2:]]
    flows, skips = read("".join(write([FLOW]) for write in writers))
    assert (essentials(flows), skips) == ([FLOW] * len(writers), [])


def test_zeeks_other_json_logs_are_not_flows():
    dns = {key: value for key, value in zeek_record().items() if "_pkts" not in key}
    del dns["orig_ip_bytes"]
    flows, damaged = parse(json_lines([zeek_record(), dns]))
    assert (len(flows), damaged) == (1, {1: "not a record of conn.log"})


@pytest.mark.parametrize("note", ["}, {", 'a "}" b', [{"a": 1}, {"b": 2}]])
def test_braces_inside_an_object_do_not_end_it(read, note):
    flows, skips = read(json.dumps([{"note": note} | FLOW] * 2))
    assert (essentials(flows), skips) == ([FLOW] * 2, [])


def test_broken_and_huge_objects_in_an_array_cost_only_themselves(read):
    first, last = map(json.dumps, numbered([1, 2]))
    huge = json.dumps(FLOW | {"note": "x" * 10**6})
    flows, skips = read(f'[{first}, {{"src": oops}}, {huge}, {last}, {{"src": "1')
    assert [flow["src_port"] for flow in flows] == [1, 2]
    assert [skip.line for skip in skips] == [2, 3, 5]


def test_our_own_columns_have_defaults_but_need_a_time():
    rows = "fe80::1,ff02::2,icmp,100,4,Malicious\n10.0.0.1,10.0.0.2,udp,,1,Benign"
    [flow], damaged = parse("src,dst,protocol,observed,duration,label\n" + rows)
    wanted = {"start": 96, "protocol": 58, "src_port": 0, "src_bytes": None, "phase": "end"}
    assert ({key: flow[key] for key in wanted}, damaged) == (wanted, {2: "start is missing"})


def test_every_column_survives_printing_and_reading():
    flow = OWN_RECORD | {"id": str(2**64 - 1), "phase": "update", "observed": 1700000009.0}
    flow |= {"handshake": False, "refused": True, "src_mac": "00:17:88:0a:0b:0c", "sampling": 100}
    assert only_flow(json_lines([flow])) == only_flow(table([flow])) == flow


@pytest.fixture
def as_logged(monkeypatch):
    """Leaves replies the way round that the log has them."""
    monkeypatch.setattr(ReplyMatcher, "orient", lambda _, flows: flows)


def records_of(path):
    """A reading that shares no code with ours."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        lines = file.read().splitlines()
    if lines[0].startswith("{"):
        return [json.loads(line) for line in lines]
    return list(csv.DictReader(lines, delimiter=max("|,\t", key=lines[0].count)))


@pytest.mark.parametrize(
    "name",
    [
        "iot23/malware-20-1.conn.log.labeled.csv.gz",
        "iot23/malware-44-1.conn.log.labeled.csv",
        "stratosphere/002-nmap-scans.conn.log.gz",
        "formats/zeek/conn-iso.json.gz",
        "formats/zeek/conn-epoch.json",
        "formats/zeek/conn-epoch-vertical-scan.json",
    ],
)
def test_real_zeek_exports_agree_with_another_reading(shared_data, as_logged, name):
    flows, _ = read_path(shared_data / name)
    for flow, record in zip(flows, records_of(shared_data / name), strict=True):
        if str(record["ts"]).endswith("Z"):
            record["ts"] = datetime.strptime(record["ts"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        if record.get("duration", "-") == "-":
            record["duration"] = 0
        assert flow["src_mac"] == record.get("orig_l2_addr")
        for ours, theirs in ZEEK_NAMES.items():
            assert flow[ours] == type(flow[ours])(record[theirs])


def test_a_real_eve_log_agrees_with_another_reading(shared_data, as_logged):
    path = shared_data / "formats/suricata/eve-home-network.json.gz"
    events = [event for event in records_of(path) if event["event_type"] == "flow"]
    for flow, event in zip(read_path(path)[0], events, strict=True):
        ours, theirs = eve_record(flow), event["flow"]
        assert ours["flow"] == {key: theirs[key] for key in ours["flow"]}
        assert all(
            ours[key] == event[key] for key in ("src_ip", "src_port", "dest_ip", "dest_port")
        )
        assert int(flow["id"]) == event["flow_id"]


def is_from_server(row):
    return "?" in row["Dir"] and row["Sport"] in ("22", "80", "443", "5228")


@pytest.mark.parametrize(
    ("name", "count", "turned"),
    [
        ("test2-malicious.binetflow.gz", 6751, 4),
        ("test3-mixed.binetflow", 89, 1),
        ("test5-mixed.binetflow", 296, 0),
    ],
)
def test_real_argus_files_agree_with_another_reading(shared_data, as_logged, name, count, turned):
    path = shared_data / "formats/argus" / name
    rows = [row for row in records_of(path) if row["Proto"] not in ("man", "llc", "arp")]
    flows, skips = read_path(path)
    assert (len(flows), skips, sum(map(is_from_server, rows))) == (count, [], turned)
    for flow, row in zip(flows, rows, strict=True):
        first, second = ("dst", "src") if is_from_server(row) else ("src", "dst")
        start = datetime.strptime(row["StartTime"], "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=UTC)
        assert (flow["start"], flow["duration"]) == (start.timestamp(), float(row["Dur"]))
        assert ip_address(flow[first]) == ip_address(row["SrcAddr"])
        assert ip_address(flow[second]) == ip_address(row["DstAddr"])
        assert flow[f"{first}_bytes"] == int(row["SrcBytes"])
        assert flow["src_packets"] + flow["dst_packets"] == int(row["TotPkts"])
